//! Wide steps, whose writes to a list are joined when nothing is saved.

use super::support::*;

const WORK: Target<(u32, u8)> = Target::new("work");

#[tokio::test]
async fn a_wide_step_gives_the_same_state_saved_or_not() -> Result<()> {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut tasks: Vec<_> = (0..12).map(|number| (number, random.u8(..7))).collect();
        if seed % 4 == 0 {
            tasks[random.usize(..12)].1 = 7;
        }
        let graph = || {
            let tasks = tasks.clone();
            StateGraph::<Doc>::new()
                .worker(&WORK, |(number, kind), _, _| async move {
                    let entry = [number.to_string()];
                    if kind == 0 {
                        tokio::task::yield_now().await;
                    }
                    Ok(match kind {
                        1 => Doc::update(),
                        2 => Doc::update().count(number),
                        3 => Doc::update().count(number).log(entry),
                        7 => Doc::update().overwrite_log(List::new()).log(entry),
                        _ => Doc::update().log(entry),
                    })
                })
                .branch(START, ["work"], move |_| {
                    tasks.iter().map(|task| WORK.send(*task)).collect::<Vec<_>>()
                })
        };
        assert_eq!(run(graph()).await?, thread(graph()).run(Doc::update()).await?.state, "{tasks:?}");
    }
    Ok(())
}
