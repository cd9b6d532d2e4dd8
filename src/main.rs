//! stakeout: identical workers audit one target through one git branch.
//!
//! Each module uses only those listed before it, and the interface of `lang`.
//! `docs/design.md` is the tour.

mod base;

mod record;

mod syntax;

mod campaign;

mod plan;

mod hub;
mod known;

mod sandbox;

mod toolchain;

mod target;

mod gate;

mod work;

mod fuzz;

mod lang;

mod agent;

mod worker;

mod report;

mod eval;

mod ops;

mod ui;

mod cli;

fn main() -> std::process::ExitCode {
    cli::main()
}

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
