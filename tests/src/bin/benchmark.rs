//! Prints the figures of docs/performance.md.

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    for (name, part) in tallyhold_tests::bench::PARTS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n{name}");
            part();
        }
    }
}
