//! The manual's pages, so that their Rust code is compiled and run as doctests. Each page is a module with
//! `#[doc = include_str!("../../docs/PAGE.md")]`; mark a block that is not Rust with its language.
