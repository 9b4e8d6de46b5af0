//! A part is never taken for the whole: unfinished replies, refused pictures, and copied placeholders.

mod images;
mod placeholders;
mod unfinished;
