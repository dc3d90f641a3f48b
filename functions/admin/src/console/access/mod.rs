//! Who may see and change what.

pub(super) mod cookies;
mod guard;
mod login;
mod policy;
mod session;

pub(super) use guard::require_session;
pub(super) use login::{sign_in_routes, sign_out_route};
pub(super) use policy::browser_policy;
pub use session::Session;
