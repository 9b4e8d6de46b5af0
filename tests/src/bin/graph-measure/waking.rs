//! What sleeping threads cost a server, and waking many at once. These start the `conformance-server` beside this
//! program.

use std::path::PathBuf;
use std::time::Duration;

use deepgraph_tests::Fallible;
use deepgraph_tests::workloads::alarm::{Process, Woken, put_to_sleep, wake_across_a_kill};
use graph_checkpoint::Sqlite;

const MOST_MIB: f64 = 10.0;
const MOST_CPU_PERCENT: f64 = 1.0;
const WATCH: Duration = Duration::from_secs(10);
const YEAR: Duration = Duration::from_secs(365 * 86_400);

fn server() -> Fallible<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("conformance-server"))
}

/// The resident MiB of a process that is left alone, and its share of a core in percent. It reads Linux's `/proc`.
async fn watch(process: &Process) -> Fallible<(f64, f64)> {
    let folder = PathBuf::from(format!("/proc/{}", process.id()));
    let ticks = || -> Fallible<f64> {
        let stat = std::fs::read_to_string(folder.join("stat"))?;
        // The user's and the system's time, in hundredths of a second, after the program's name.
        let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        Ok(times.map(str::parse::<f64>).sum::<Result<_, _>>()?)
    };
    let before = ticks()?;
    tokio::time::sleep(WATCH).await;
    let status = std::fs::read_to_string(folder.join("status"))?;
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
    let kib: f64 = resident.ok_or("the server has ended")?.parse()?;
    Ok((kib / 1024.0, (ticks()? - before) / WATCH.as_secs_f64()))
}

/// Compares an idle server with itself once `count` threads sleep in its database, and with the next that starts there.
pub(crate) async fn sleeping(count: u64, db: &str) -> Fallible<()> {
    let start = || Process::start(&server()?, format!("{db}.trace").as_ref(), &["--db", db]);
    let first = start()?;
    let empty = watch(&first).await?;
    let database = Sqlite::open(db).await?;
    put_to_sleep(database.clone(), count, YEAR).await?;
    database.close().await?;
    let full = watch(&first).await?;
    drop(first);
    let restarted = watch(&start()?).await?;
    for (what, (mib, cpu)) in
        [("no thread", empty), ("sleeping threads", full), ("after a restart", restarted)]
    {
        println!("      {what}: {mib:.1} MiB, {cpu:.1}% of a core");
    }
    let (added, cpu) = (full.0.max(restarted.0) - empty.0, full.1.max(restarted.1));
    let verdicts =
        [("MiB added to an idle server", added, MOST_MIB), ("percent of a core", cpu, MOST_CPU_PERCENT)];
    for (what, value, most) in verdicts {
        let (verdict, label) =
            (if value < most { "ok   " } else { "SHORT" }, format!("{count} sleeping: {what}"));
        println!("{verdict} {label:<52}{value:>10.1}   target < {most}");
    }
    if verdicts.iter().all(|(_, value, most)| value < most) {
        Ok(())
    } else {
        Err("a target is missed".into())
    }
}

pub(crate) async fn on_sqlite(count: u64, db: &str) -> Fallible<()> {
    report(
        count,
        "on SQLite",
        &wake_across_a_kill(Sqlite::open(db).await?, count, &server()?, &[&["--db", db]]).await?,
    );
    Ok(())
}

/// Two replicas and two workers, on the servers that `tests/services.sh` starts. `name` is a new schema and task queue.
#[cfg(feature = "services")]
pub(crate) async fn in_a_pool(count: u64, name: &str) -> Fallible<()> {
    let service = |name| {
        std::env::var(name).map_err(|_| format!("{name} is not set; run this through tests/services.sh"))
    };
    let url = format!("{}?schema={name}", service("DEEPGRAPH_TEST_POSTGRES")?);
    let temporal = service("DEEPGRAPH_TEST_TEMPORAL")?;
    let replica = ["--db", &url, "--temporal", &temporal, "--queue", name, "--heartbeat", "10"];
    let worker = [&replica[..], &["--worker", "50"]].concat();
    let database = graph_checkpoint::Postgres::connect(&*url).await?;
    let woken =
        wake_across_a_kill(database, count, &server()?, &[&worker, &worker, &replica, &replica]).await?;
    report(count, "in a pool", &woken);
    Ok(())
}

fn report(count: u64, place: &str, Woken { before_kill, cut_off, time }: &Woken) {
    println!("      killed after {before_kill} had woken, which cut off {cut_off} nodes; {time:.1?} in all");
    println!("ok    {count} threads that fell due together {place} each woke once, across kill -9");
}
