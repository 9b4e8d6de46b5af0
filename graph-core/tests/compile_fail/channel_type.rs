use graph_core::reducer::Sum;
use graph_core::{Channel, Channels, State, Text, Update};

#[derive(Clone, Default, State)]
struct Review {
    text: Text,
    #[reducer(sum)]
    rounds: u32,
}

const COUNT: Channel<Sum<u32>> = Channel::new("count");

fn main() {
    let _ = Review::update().rounds("three");
    let _ = Update::<Channels>::new().write(&COUNT, "three");
}
