//! Runs each example as a program, the way its reader would.

#![allow(clippy::unwrap_used, clippy::panic)]

mod bad_input;
mod documents;
mod offline;
mod small;
mod support;
mod with_model;
