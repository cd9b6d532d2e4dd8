//! Values for generic code that own heap memory, and whose methods can be made to panic. They are safe Rust,
//! so a memory error that they bring out is the target's.
#![allow(dead_code, unused_imports, unused_macros)]

use std::cell::Cell;
use std::cmp::Ordering;
use std::fmt::{self, Debug, Display, Formatter, Write};
use std::hash::{Hash, Hasher};
use std::io::{self, BufRead, Cursor, Read, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

thread_local! {
    /// How many more callbacks it takes until one panics, or 0 if none will.
    static COUNTDOWN: Cell<u8> = const { Cell::new(0) };
    static SAW_OLD_MEMORY: Cell<bool> = const { Cell::new(false) };
}

/// The byte with which AddressSanitizer fills new memory.
const FILL: u8 = 0xbe;
/// An allocator keeps its own data in a freed block, so a smaller one may show nothing of what it held.
const SMALLEST_BLOCK: usize = 48;

/// Makes a call and catches any panic. The callback with the number `panic_at` panics, counted from 1.
pub fn attempt(panic_at: u8, call: impl FnOnce()) {
    COUNTDOWN.set(panic_at);
    _ = catch_unwind(AssertUnwindSafe(call));
    COUNTDOWN.set(0);
}

/// Counts a callback from the target.
pub fn callback() {
    if COUNTDOWN.replace(COUNTDOWN.get().saturating_sub(1)) == 1 && !std::thread::panicking() {
        resume_unwind(Box::new(()));
    }
}

pub struct Item(Box<u8>);

impl Item {
    pub fn new(number: u8) -> Self {
        Self(Box::new(number))
    }

    fn get(&self) -> u8 {
        callback();
        std::hint::black_box(*self.0)
    }
}

impl Drop for Item {
    fn drop(&mut self) {
        self.get();
    }
}

impl Clone for Item {
    fn clone(&self) -> Self {
        Self::new(self.get())
    }
}

impl Default for Item {
    fn default() -> Self {
        callback();
        Self::new(0)
    }
}

impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Item {}

impl PartialOrd for Item {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Item {
    fn cmp(&self, other: &Self) -> Ordering {
        self.get().cmp(&other.0)
    }
}

impl Hash for Item {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.get().hash(state);
    }
}

impl Debug for Item {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}

impl Display for Item {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        Display::fmt(&self.get(), formatter)
    }
}

/// An iterator that may misreport its length, which safe code is allowed to do.
#[derive(Clone)]
pub struct Items<T> {
    items: std::vec::IntoIter<T>,
    claimed: Option<usize>,
}

impl<T> Items<T> {
    /// With a `lie` of 0 or 1 the length is true. Otherwise it is given as `lie - 2`.
    pub fn new(items: Vec<T>, lie: u8) -> Self {
        Self { items: items.into_iter(), claimed: lie.checked_sub(2).map(usize::from) }
    }
}

impl<T> Iterator for Items<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        callback();
        self.items.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let length = self.claimed.unwrap_or(self.items.len());
        (length, Some(length))
    }
}

impl<T> DoubleEndedIterator for Items<T> {
    fn next_back(&mut self) -> Option<T> {
        callback();
        self.items.next_back()
    }
}

impl<T> ExactSizeIterator for Items<T> {}

/// A reader that looks at the buffers that it is handed, and may misreport how much it read. Safe code is
/// allowed to do both.
#[derive(Clone, Debug)]
pub struct Source {
    data: Cursor<Vec<u8>>,
    has_fill: bool,
    extra: usize,
}

impl Source {
    /// With a `lie` of 0 or 1 each count is true.
    pub fn new(data: &[u8], lie: u8) -> Self {
        SAW_OLD_MEMORY.set(false);
        let extra = usize::from(lie.saturating_sub(1)) * 64;
        Self { data: Cursor::new(data.to_vec()), has_fill: data.contains(&FILL), extra }
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        callback();
        let start = buffer.get(..SMALLEST_BLOCK).filter(|_| !self.has_fill).unwrap_or_default();
        if start.windows(8).any(|bytes| bytes == [FILL; 8]) {
            SAW_OLD_MEMORY.set(true);
        }
        Ok(self.data.read(buffer)? + std::mem::take(&mut self.extra))
    }
}

impl BufRead for Source {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.data.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.data.consume(count);
    }
}

impl io::Write for Source {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Source {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.data.seek(to)
    }
}

/// Whether a `Source` was handed a buffer that nothing had written to.
pub fn saw_old_memory() -> bool {
    SAW_OLD_MEMORY.take()
}

/// Marks blocks of many sizes and frees them, so that the next allocations reuse them.
pub fn fill_free_memory() {
    let sizes = (24..=1032).step_by(16).flat_map(|size| [size; 2]).chain([40_000]);
    drop(std::hint::black_box(Vec::from_iter(sizes.map(|size| vec![FILL; size]))));
}

/// Reads all of an iterator's items, none or one. It takes them from the front or the back, or skips every
/// other one. It then reads and clones what is left, and drops it or leaks it.
macro_rules! consume {
    ($items:expr, $how:expr) => {{
        #[allow(unused_imports)]
        use crate::owned::{Cloneable as _, DoubleEnded as _, Opaque as _, SingleEnded as _};
        let (mut items, how): (_, u8) = ($items, $how);
        for _ in 0..[100, 100, 0, 1][usize::from(how % 4)] {
            let item = match how / 4 % 3 {
                0 => Iterator::next(&mut items),
                1 => (&mut crate::owned::Ends(&mut items)).last_item(),
                _ => Iterator::nth(&mut items, 1),
            };
            let Some(item) = item else { break };
            crate::owned::read!(item);
        }
        crate::owned::read!(items);
        (&crate::owned::Reader(&items)).copy();
        if how / 12 % 2 == 1 {
            std::mem::forget(items);
        }
    }};
}
pub(crate) use consume;

pub struct Ends<'a, I>(pub &'a mut I);

pub trait DoubleEnded<I: Iterator> {
    fn last_item(&mut self) -> Option<I::Item>;
}

impl<I: DoubleEndedIterator> DoubleEnded<I> for Ends<'_, I> {
    fn last_item(&mut self) -> Option<I::Item> {
        self.0.next_back()
    }
}

/// Method lookup finds this only for an iterator that has one end.
pub trait SingleEnded<I: Iterator> {
    fn last_item(&mut self) -> Option<I::Item>;
}

impl<I: Iterator> SingleEnded<I> for &mut Ends<'_, I> {
    fn last_item(&mut self) -> Option<I::Item> {
        self.0.next()
    }
}

/// Formats a value if it has `Debug`, so that all the memory that it points to is read.
macro_rules! read {
    ($value:expr) => {{
        #[allow(unused_imports)]
        use crate::owned::{Opaque as _, Readable as _};
        (&crate::owned::Reader(&$value)).read()
    }};
}
pub(crate) use read;

pub struct Reader<'a, T>(pub &'a T);

pub trait Readable {
    fn read(&self);
}

impl<T: Debug> Readable for Reader<'_, T> {
    fn read(&self) {
        _ = write!(Sink(200), "{:?}", self.0);
    }
}

pub trait Cloneable {
    fn copy(&self);
}

impl<T: Clone> Cloneable for Reader<'_, T> {
    fn copy(&self) {
        drop(std::hint::black_box(self.0.clone()));
    }
}

/// Method lookup finds these only for a value that has no `Debug`, or no `Clone`.
pub trait Opaque {
    fn read(&self) {}

    fn copy(&self) {}
}

impl<T> Opaque for &Reader<'_, T> {}

/// Takes this many more pieces of text.
struct Sink(usize);

impl Write for Sink {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        std::hint::black_box(text.bytes().last());
        self.0 = self.0.checked_sub(1).ok_or(fmt::Error)?;
        Ok(())
    }
}
