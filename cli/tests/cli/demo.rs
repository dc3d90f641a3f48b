use crate::shell::Shell;

#[tokio::test]
async fn demo_needs_no_stack_and_measures_both_sides() {
    let answer = Shell::offline().json("demo").await;
    let runs = answer["runs"].as_array().unwrap().iter();
    let figures: Vec<_> = runs.map(|run| ["naive", "tallyhold"].map(|side| run[side]["figure"].clone())).collect();
    assert_eq!(figures, [[200_000, 80_000], [2_950, 500], [8_031, 8_457]]);
}
