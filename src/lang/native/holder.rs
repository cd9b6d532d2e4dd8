//! Finds which code holds the heap of a program that ran out of memory, from `support/probe_heap.c`'s
//! samples.

use crate::toolchain::frame::{Frame, innermost};

/// The live blocks that one stack allocated.
pub struct Site {
    pub stack: Vec<Frame>,
    pub bytes: u64,
    pub blocks: u64,
    /// The total size of the sampled memory that this site's blocks point to.
    pub reach: u64,
}

/// Returns the site of the collection that points to most of the heap. If there is none, the memory is in
/// large buffers or has leaked, so this returns the largest site of the side (target or caller) that
/// allocated most.
pub fn holder(sites: &[Site]) -> Option<&Site> {
    let is_targets = |site: &Site| innermost(&site.stack).is_some();
    let total: u128 = sites.iter().map(|site| u128::from(site.bytes)).sum();
    let is_most = |bytes: u128| 2 * bytes > total;
    // Among nested collections, the outermost has the fewest blocks. A tie goes to the target.
    let collections = sites.iter().filter(|site| is_most(site.reach.into()));
    collections.min_by_key(|site| (site.blocks, !is_targets(site))).or_else(|| {
        let targets = sites.iter().filter(|site| is_targets(site));
        let is_target_most = is_most(targets.map(|site| u128::from(site.bytes)).sum());
        sites.iter().filter(|site| is_targets(site) == is_target_most).max_by_key(|site| site.bytes)
    })
}
