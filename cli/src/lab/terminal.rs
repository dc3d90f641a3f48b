//! `tallyhold demo`: the Lab's runs on standard output.

use std::io::{ErrorKind, Write};

use anyhow::ensure;
use serde::Serialize;
use tallyhold_admin::console::ui::number;

use super::report::Report;
use super::{Run, Story};

const LINE_CHARS: usize = 80;

#[derive(Serialize)]
struct Finished {
    run: Run,
    #[serde(flatten)]
    report: Report,
}

/// Fails if a run does not give its right answer.
pub async fn demo(json: bool) -> anyhow::Result<()> {
    let mut finished = Vec::new();
    for run in Run::ALL {
        let report = run.perform().await?;
        if !json {
            print(&describe(&run.story(), &report))?;
        }
        finished.push(Finished { run, report });
    }
    match json {
        true => print(&format!("{:#}", serde_json::json!({"runs": finished})))?,
        false => print("Every figure was measured just now. `tallyhold dev` has the same runs in its console.")?,
    }
    ensure!(finished.iter().all(|it| it.report.is_right), "a run did not give its right answer");
    Ok(())
}

/// A reader such as `head` may close the pipe early.
fn print(text: &str) -> std::io::Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut().filter(|line| line.len() + 1 + word.len() <= width) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word.into()),
        }
    }
    lines
}

fn describe(story: &Story, report: &Report) -> String {
    let mut rows = vec![["", story.naive, story.tallyhold]];
    rows.extend(report.steps.iter().map(|it| [&it.step, &it.naive, &it.tallyhold].map(String::as_str)));
    let [first, second] = [0, 1].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let mut lines = vec![story.title.into(), "=".repeat(story.title.len())];
    lines.extend(wrap(story.setting, LINE_CHARS));
    lines.push(String::new());
    for [mut step, mut naive, tallyhold] in rows {
        for part in wrap(tallyhold, LINE_CHARS.saturating_sub(first + second + 6)) {
            lines.push(format!("  {step:first$}  {naive:second$}  {part}"));
            (step, naive) = ("", "");
        }
    }
    lines.push(String::new());
    for (name, outcome) in [(story.naive, &report.naive), (story.tallyhold, &report.tallyhold)] {
        lines.push(format!("  {name:21}{:>8} {}", number(outcome.figure), outcome.meaning));
    }
    lines.join("\n") + "\n"
}
