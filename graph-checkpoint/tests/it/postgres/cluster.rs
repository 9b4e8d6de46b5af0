//! What needs a server of its own: a crash, and certificates that are signed by themselves.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt as _;
use std::process::Command;

use graph_core::storage::Relay;
use tempfile::TempDir;

use super::*;

struct Cluster {
    folder: TempDir,
    is_root: bool,
    port: u16,
}

impl Cluster {
    /// `rule` is the one line of its pg_hba.conf.
    fn start(rule: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        if is_root {
            assert!(Command::new("chown").arg("postgres").arg(folder.path()).status().unwrap().success());
        }
        // Below the range that outgoing connections use, so that none takes it during a restart.
        let start = 10_000 + (xxhash_rust::xxh3::xxh3_64(unique_name().as_bytes()) % 9000) as u16;
        let port = (start..).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap();
        let cluster = Self { folder, is_root, port };
        for name in ["server", "postgres"] {
            cluster.run(&format!(
                "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN={name} \
                 -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
            ));
        }
        cluster.run("initdb -D data -U postgres -A trust --no-sync");
        let settings = format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nfsync = off\nssl = on\n\
             ssl_cert_file = '../server.crt'\nssl_key_file = '../server.key'\nssl_ca_file = '../postgres.crt'\n"
        );
        fs::write(cluster.file("data/postgresql.conf"), settings).unwrap();
        fs::write(cluster.file("data/pg_hba.conf"), rule).unwrap();
        cluster.run("pg_ctl -D data -l log start");
        cluster
    }

    fn file(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    /// Postgres refuses to run as root.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("env");
        command.args(["runuser", "-u", "postgres", "--", "env"].iter().filter(|_| self.is_root));
        command.arg(format!("PATH={}:{}", variable("DEEPGRAPH_TEST_POSTGRES_BIN"), variable("PATH")));
        command.args(line.split_whitespace()).current_dir(&self.folder);
        command
    }

    fn run(&self, line: &str) {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl -D data -m immediate stop").output();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn writers_and_readers_ride_out_a_crash() -> Result<()> {
    const STEPS: u64 = 100;
    let cluster = Cluster::start("host all all 127.0.0.1/32 trust");
    let (postgres, other) =
        (Postgres::connect(cluster.url()).await?, Postgres::connect(cluster.url()).await?);
    let idle = write(&postgres, &thread(), 1).await;
    other.publish("news", vec!["before".into()], PATIENCE).await?;
    let (reader, before) = (postgres.clone(), postgres.newest("news").await?);
    let reader = tokio::spawn(async move { reader.read("news", before, 9, PATIENCE).await });
    let ids: Vec<ThreadId> = (0..20).map(|n| n.to_string().into()).collect();
    let writer = |id: &ThreadId| {
        let (postgres, id) = (postgres.clone(), id.clone());
        tokio::spawn(async move { drop(write(&postgres, &id, STEPS).await) })
    };
    let writers: Vec<_> = ids.iter().map(writer).collect();
    eventually("the writers start", async || other.threads(None, 99).await.unwrap().len() > 10).await;
    cluster.run("pg_ctl -D data -l log -m immediate restart");

    assert!(other.is_claimed(&thread()).await?);
    for (id, writer) in ids.iter().zip(writers) {
        writer.await.unwrap();
        assert_eq!(numbers(&other, id).await, Vec::from_iter(0..STEPS));
    }
    idle.commit(step(1)).await?;
    other.publish("news", vec!["after".into()], PATIENCE).await?;
    assert_eq!(reader.await.unwrap()?[0].body, "after");
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn self_signed_certificates_prove_the_server_and_the_client() {
    let cluster = Cluster::start("hostssl all all 127.0.0.1/32 cert");
    let connect = async |query: String| Postgres::connect(format!("{}?{query}", cluster.url())).await;
    let login = format!("sslcert={}&sslkey={}", cluster.file("postgres.crt"), cluster.file("postgres.key"));
    let (right, wrong) = (cluster.file("server.crt"), variable("DEEPGRAPH_TEST_POSTGRES_CA"));

    // As an editor on Windows would save it.
    let saved = format!("\u{feff}{}", fs::read_to_string(&right).unwrap().replace('\n', "\r\n"));
    let right = right + ".txt";
    fs::write(&right, saved).unwrap();
    let postgres = connect(format!("sslmode=verify-full&sslrootcert={right}&{login}")).await.unwrap();
    write(&postgres, &thread(), 1).await;
    for mode in ["require", "verify-ca", "verify-full"] {
        for roots in [&wrong, &cluster.file("postgres.crt")] {
            let connected = connect(format!("sslmode={mode}&sslrootcert={roots}&{login}")).await;
            expect_error(connected, ErrorKind::Storage, "invalid peer certificate");
        }
    }
    expect_error(connect("sslmode=require".into()).await, ErrorKind::Storage, "client certificate");
    expect_error(connect("sslmode=disable".into()).await, ErrorKind::Storage, "pg_hba.conf");
}
