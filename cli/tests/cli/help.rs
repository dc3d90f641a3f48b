use crate::shell::Shell;

fn subcommands(help: &str) -> Vec<String> {
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help").map(String::from).collect()
}

#[tokio::test]
async fn every_command_has_examples_and_is_in_the_docs() {
    let (shell, docs) = (Shell::offline(), include_str!("../../../docs/cli.md"));
    let mut commands = subcommands(&shell.run("--help").await.exits(0).out);
    assert!(commands.len() > 15, "{commands:?}");
    while let Some(command) = commands.pop() {
        let help = shell.run(&format!("{command} --help")).await.exits(0);
        let below = subcommands(&help.out);
        if below.is_empty() {
            help.prints("Examples:").prints(&format!("tallyhold {command}"));
            assert!(docs.contains(&format!("`{command}")), "docs/cli.md lacks {command}");
        }
        commands.extend(below.iter().map(|name| format!("{command} {name}")));
    }
}

#[tokio::test]
async fn completions_know_the_flags() {
    for name in ["bash", "zsh", "fish"] {
        Shell::offline().run(&format!("completions {name}")).await.exits(0).prints("date-order");
    }
}
