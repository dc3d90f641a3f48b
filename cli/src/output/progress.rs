//! Progress on standard error, drawn only when that is a terminal.

use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Clears itself when dropped.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn bar(what: &'static str, total: usize) -> Progress {
        let template = "{msg} [{bar:30}] {human_pos}/{human_len}, {eta} left";
        Progress::start(ProgressBar::new(total as u64), what, template)
    }

    /// For work whose size is not known until it ends.
    pub fn counter(what: &'static str) -> Progress {
        Progress::start(ProgressBar::no_length(), what, "{spinner} {msg}: {human_pos} so far, {elapsed}")
    }

    /// For one slow request.
    pub fn spinner(what: &'static str) -> Progress {
        Progress::start(ProgressBar::no_length(), what, "{spinner} {msg}, {elapsed}")
    }

    fn start(bar: ProgressBar, what: &'static str, template: &str) -> Progress {
        let style = ProgressStyle::with_template(template).expect("the templates are valid").progress_chars("=> ");
        let bar = BARS.add(bar.with_style(style).with_message(what));
        bar.enable_steady_tick(Duration::from_millis(120));
        Progress(bar)
    }

    pub fn advance(&self, done: usize) {
        self.0.inc(done as u64);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

pub(super) fn suspended<T>(print: impl FnOnce() -> T) -> T {
    BARS.suspend(print)
}
