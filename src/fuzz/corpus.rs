//! Packs a search's corpus into one artifact, so that a later pass on any machine can resume from it.

use base64::prelude::{BASE64_STANDARD, Engine as _};

pub const ARTIFACT: &str = "corpus.txt";
const MOST_BYTES: usize = 128 * 1024;

/// Encodes the inputs in Base64, one per line. If they exceed the size limit, the longest are left out.
pub fn pack(mut inputs: Vec<Vec<u8>>) -> (String, Vec<u8>) {
    inputs.sort_by(|one, other| (one.len(), one).cmp(&(other.len(), other)));
    inputs.dedup();
    let mut packed = String::new();
    for line in inputs.iter().map(|input| BASE64_STANDARD.encode(input) + "\n") {
        if packed.len() + line.len() > MOST_BYTES {
            break;
        }
        packed += &line;
    }
    (ARTIFACT.to_owned(), packed.into_bytes())
}

pub fn unpack(packed: &[u8]) -> Vec<Vec<u8>> {
    let text = String::from_utf8_lossy(&packed[..packed.len().min(MOST_BYTES)]);
    text.lines().filter_map(|line| BASE64_STANDARD.decode(line).ok()).collect()
}

#[test]
fn the_shortest_inputs_are_kept() {
    let (_, packed) = pack(vec![vec![7; MOST_BYTES], b"\n\xff".to_vec(), vec![], vec![]]);
    assert_eq!(unpack(&packed), [vec![], b"\n\xff".to_vec()]);
}
