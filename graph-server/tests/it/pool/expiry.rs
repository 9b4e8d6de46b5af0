//! A thread expires on one replica while another accepts a run in it.

use std::time::Duration;

use futures::future::join_all;

use super::Pool;
use super::process::Fault;
use crate::support::{TestServer, free, until};

#[tokio::test]
async fn a_run_is_refused_or_keeps_its_thread_wherever_the_expiry_froze() {
    let case = async |moment| {
        let pool = Pool::new();
        let mut sleeper = pool.process();
        sleeper.reconcile_interval = Duration::from_secs(3600);
        let (stale, fresh) = (TestServer::serve(pool.server_in(&sleeper)).await, pool.replica().await);
        let thread = fresh.thread().await;
        let runs = format!("{thread}/runs");
        sleeper.suffer(Fault::Freeze, moment);
        let racing = async {
            tokio::select! {
                () = sleeper.struck() => {}
                () = until(async || fresh.get(&thread).await.status == 404) => {}
            }
            let status = fresh.post(&runs, free("a", 1)).await.status;
            sleeper.recover();
            status
        };
        let (_, status) = tokio::join!(stale.send("PATCH", &thread, r#"{"ttl": {"ttl": 0.00001}}"#), racing);
        // No timer is in the way of what it has left to do.
        for _ in 0..200 {
            tokio::task::yield_now().await;
        }
        match status {
            // There is no worker, so the run stays.
            200 => assert_eq!(fresh.read(&runs).await[0]["status"], "pending", "{moment}"),
            404 | 409 => until(async || fresh.get(&thread).await.status == 404).await,
            _ => panic!("{moment}: {status}"),
        }
        status
    };
    let mut cases = Vec::new();
    for moment in 0..70_usize {
        cases.push(case(moment));
    }
    let statuses = join_all(cases).await;
    assert!(statuses.contains(&200) && statuses.contains(&409), "{statuses:?}");
}
