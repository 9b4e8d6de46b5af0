//! The compiler's messages for mistakes in using the API. The engine's behaviour is tested in the package `tests`.

/// After a change of wording, run this with `TRYBUILD=overwrite` and read the new messages.
#[test]
fn mistakes_get_readable_messages() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/*.rs");
}
