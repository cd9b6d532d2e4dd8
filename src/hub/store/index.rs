//! Writes a pack's index, as in gitformat-pack(5). Starting git for this would take longer than the commit.

use gix::ObjectId;

const HEADER: &[u8] = b"\xfftOc\0\0\0\x02";
/// An offset with this bit set is an index into the table of 64-bit offsets.
const LARGE: u32 = 1 << 31;

pub struct IndexEntry {
    pub crc: u32,
    pub offset: u64,
}

pub type IndexEntries = std::collections::BTreeMap<ObjectId, IndexEntry>;

/// Encodes an index, except for its own final checksum.
pub fn encode(entries: &IndexEntries, pack_checksum: ObjectId) -> Vec<u8> {
    let mut index = HEADER.to_vec();
    let first_bytes: Vec<u8> = entries.keys().map(|id| id.first_byte()).collect();
    for byte in 0..=u8::MAX {
        index.extend((first_bytes.partition_point(|first| *first <= byte) as u32).to_be_bytes());
    }
    index.extend(entries.keys().flat_map(|id| id.as_bytes()));
    index.extend(entries.values().flat_map(|entry| entry.crc.to_be_bytes()));
    let mut large = Vec::new();
    for IndexEntry { offset, .. } in entries.values() {
        let small = u32::try_from(*offset).ok().filter(|offset| *offset < LARGE);
        index.extend(small.unwrap_or(LARGE | large.len() as u32).to_be_bytes());
        large.extend(small.is_none().then(|| offset.to_be_bytes()));
    }
    [&index, large.as_flattened(), pack_checksum.as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_holds_offsets_past_two_gigabytes() {
        let id = |byte| ObjectId::from_bytes_or_panic(&[byte; 20]);
        let offsets = [(9, 12), (0, 1 << 31), (255, 5 << 32), (7, (1 << 31) - 1)];
        let entries = offsets.map(|(byte, offset)| (id(byte), IndexEntry { crc: 0, offset }));
        let bytes = [encode(&entries.into(), id(1)), vec![0; 20]].concat();

        let index = gix::odb::pack::index::File::from_data(bytes, "".into(), id(0).kind()).unwrap();
        for (byte, offset) in offsets {
            assert_eq!(index.pack_offset_at_index(index.lookup(id(byte)).unwrap()), offset);
        }
    }
}
