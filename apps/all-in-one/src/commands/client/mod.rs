//! The commands that are a client of a running server.

pub(super) mod admin;
pub(super) mod approve;
pub(super) mod connect;
pub(super) mod files;
mod follow;
pub(super) mod login;
pub(super) mod own;
mod report;
pub(super) mod send;
mod server;
mod site;
pub(super) mod tasks;
