//! Collects a stream's start and end in bounded memory.

use std::collections::VecDeque;

/// A job that prints more than this on one stream is stopped.
pub const MOST_OUTPUT: usize = 64 * 1024 * 1024;

#[derive(Debug)]
pub struct Capture {
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: usize,
}

impl Capture {
    pub fn keeping(bytes: usize) -> Self {
        Self { half: bytes / 2, head: Vec::new(), tail: VecDeque::new(), total: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len();
        let (head, tail) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(self.half));
    }

    pub fn overflowed(&self) -> bool {
        self.total > MOST_OUTPUT
    }

    pub fn into_text(mut self) -> String {
        if self.total > self.head.len() + self.tail.len() {
            self.head.extend("\n[… cut …]\n".as_bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_start_and_the_end_are_kept(chunks in prop::collection::vec("[a-z]{0,9}", 0..8)) {
            let mut capture = Capture::keeping(16);
            chunks.iter().for_each(|chunk| capture.push(chunk.as_bytes()));
            let all = chunks.concat();
            prop_assert_eq!(capture.into_text(), crate::base::text::clip(&all, 16));
        }
    }
}
