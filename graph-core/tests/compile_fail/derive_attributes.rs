use graph_core::State;

#[derive(Clone, Default, State)]
struct UnknownReducer {
    #[reducer(add)]
    rounds: u32,
}

#[derive(Clone, Default, State)]
struct TwoReducers {
    #[reducer(sum, keep_last)]
    rounds: u32,
}

#[derive(Clone, Default, State)]
struct UnknownOption {
    #[channel(hidden)]
    rounds: u32,
}

#[derive(Clone, Default, State)]
#[reducer(sum)]
struct OnTheStruct {
    rounds: u32,
}

#[derive(Clone, Default, State)]
struct Unnamed(u32);

#[derive(Clone, State)]
enum NotAStruct {}

fn main() {}
