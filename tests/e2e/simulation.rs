//! A fixed set of seeds. The `simulate` binary runs more.

use tallyhold_tests::sim::simulate;

#[test]
fn the_promises_hold_under_faults() {
    for seed in 1..9 {
        assert!(simulate(seed).unwrap_or_else(|failure| panic!("seed {seed}: {}", failure.violation)).operations > 500);
    }
}

#[test]
fn a_seed_reproduces_its_run() {
    let run = || simulate(0).map_err(|failure| failure.violation).unwrap();
    assert_eq!(run(), run());
}
