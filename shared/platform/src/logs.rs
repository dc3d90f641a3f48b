//! JSON logs, one object a line, each with its request id.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

/// `TALLYHOLD_LOG` overrides `default`. Libraries stay at `warn` whatever it says: below that they log requests,
/// and with them secrets.
pub fn init_logs(default: Level, writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
    let level = std::env::var("TALLYHOLD_LOG").ok().and_then(|name| name.parse().ok()).unwrap_or(default);
    let targets =
        Targets::new().with_default(Level::WARN).with_target("tallyhold", level).with_target("dynoxide", Level::ERROR);
    let json = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false).with_writer(writer);
    let _ = tracing_subscriber::registry().with(json.with_filter(targets)).try_init();
}
