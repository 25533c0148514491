//! A BOINC project's server, as seen from its root folder: its settings, its database, its
//! downloads, and the sending of a split's tasks.

pub mod checks;
pub mod database;
pub mod downloads;
pub mod history;
pub mod lone_split;
pub mod project;
pub mod setup;
pub mod sticky;
pub mod store;
pub mod submit;
