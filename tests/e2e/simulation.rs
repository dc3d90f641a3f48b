//! A fixed set of seeds. The `simulate` binary runs more.

use tallyhold_tests::sim::simulate;

#[test]
fn the_promises_hold_under_faults() {
    for seed in 1..4 {
        assert!(simulate(seed).unwrap_or_else(|violation| panic!("seed {seed}: {violation}")).operations > 500);
    }
}

#[test]
fn a_seed_reproduces_its_run() {
    assert_eq!(simulate(0).unwrap(), simulate(0).unwrap());
}
