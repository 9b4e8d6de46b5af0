use graph_core::State;

#[derive(Clone, Default, State)]
struct AppendsToAVec {
    #[reducer(append)]
    findings: Vec<String>,
}

#[derive(Clone, Default, State)]
struct SumsText {
    #[reducer(sum)]
    title: String,
}

fn main() {}
