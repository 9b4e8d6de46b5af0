//! Typed answers from a model.
