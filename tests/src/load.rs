//! 64 callers on one connection over the slow link, with a copy always under way in each direction.

use std::fmt;
use std::time::{Duration, Instant};

use longreach::{
    ChangeOptions, Client, Command, CopyOptions, Edit, EditOptions, Place, Query, SearchOptions,
    WriteOptions,
};
use tokio::task::JoinSet;

use crate::{Lab, Shape, open_descriptors, resident_memory};

const CALLERS: usize = 64;

/// The resident bytes and open descriptors of the helper, and of this process.
pub type Usage = [(u64, usize); 2];

#[derive(Default)]
pub struct Outcome {
    pub calls: u64,
    pub logins: usize,
    /// The median time of a small read on the idle link.
    pub idle: Duration,
    /// The times of small reads under load, in order.
    pub reads: Vec<Duration>,
    /// At rest, after each tenth of the time.
    pub usage: Vec<Usage>,
    /// At the same times, the bytes that this process has allocated and not freed.
    pub allocated: Vec<u64>,
}

const ROUNDS: u32 = 10;

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percentile = |share: usize| self.reads[self.reads.len() * share / 100];
        writeln!(f, "{} calls without an error, over {} login", self.calls, self.logins)?;
        writeln!(
            f,
            "small read: idle {:.1?}; of {} under load, p50 {:.1?}, p99 {:.1?}",
            self.idle,
            self.reads.len(),
            percentile(50),
            percentile(99)
        )?;
        for (index, name) in ["helper", "controller"].into_iter().enumerate() {
            let (memory, descriptors): (Vec<_>, Vec<_>) =
                self.usage.iter().map(|usage| (usage[index].0 / 1_000_000, usage[index].1)).unzip();
            writeln!(f, "{name}: resident MB {memory:?}, descriptors {descriptors:?}")?;
        }
        writeln!(
            f,
            "controller: allocated kB {:?}",
            self.allocated.iter().map(|bytes| bytes / 1000).collect::<Vec<_>>()
        )
    }
}

/// Unlike resident memory, this leaves out what glibc only keeps for the next allocation.
#[allow(unsafe_code)]
fn allocated() -> u64 {
    // SAFETY: It takes no arguments, and locks each arena while it reads it.
    let heap = unsafe { nix::libc::mallinfo2() };
    (heap.uordblks + heap.hblkhd) as u64
}

fn place(text: impl AsRef<str>) -> Place {
    text.as_ref().parse().unwrap()
}

/// Panics at the first error or wrong answer.
#[tokio::main(flavor = "current_thread")]
pub async fn sustain(duration: Duration) -> Outcome {
    let lab = Lab::default();
    let _link = lab.link("far", &lab.remote, Shape::WAN);
    let bulk =
        format!("head -c {} /dev/urandom >bulk", (duration.as_secs() * 200_000).min(50_000_000));
    lab.sh(&bulk);
    lab.remote.sh(&format!("{bulk}; mkdir tree; for n in $(seq 50); do seq 1000 >tree/$n; done"));
    let client = lab.client().build();
    let helper = client.connect(&place("far:")).await.unwrap().pid.into();
    let mut idle = Vec::new();
    for _ in 0..9 {
        idle.push(small_read(&client).await);
    }
    idle.sort_unstable();

    // Room for every time at once, so that the record of them is no growth.
    let reads = Vec::with_capacity(duration.as_secs() as usize * 200);
    let mut outcome = Outcome { idle: idle[4], reads, ..Outcome::default() };
    for _ in 0..ROUNDS {
        let end = Instant::now() + duration / ROUNDS;
        let callers: JoinSet<_> =
            (0..CALLERS).map(|caller| call_until(client.clone(), caller, end)).collect();
        for (calls, reads) in callers.join_all().await {
            outcome.calls += calls;
            outcome.reads.extend(reads);
        }
        tokio::time::sleep(Duration::from_millis(300)).await;
        outcome.allocated.push(allocated());
        outcome.usage.push(
            [helper, std::process::id().into()]
                .map(|pid| (resident_memory(pid), open_descriptors(pid))),
        );
    }
    outcome.reads.sort_unstable();
    Outcome { logins: lab.remote.logins(), ..outcome }
}

async fn small_read(client: &Client) -> Duration {
    let start = Instant::now();
    assert_eq!(client.read(&place("far:tree/1")).await.unwrap().len(), 3893);
    start.elapsed()
}

/// Returns how many calls it made, and the times of its small reads.
async fn call_until(client: Client, caller: usize, end: Instant) -> (u64, Vec<Duration>) {
    let (mut calls, mut reads, mut random) =
        (0, Vec::new(), fastrand::Rng::with_seed(caller as u64));
    let own = place(format!("far:own/{caller}/file"));
    while Instant::now() < end {
        calls += match (caller, random.u8(..10)) {
            (0 | 1, _) => {
                let [from, to] = [["bulk", "far:up"], ["far:bulk", "down"]][caller].map(place);
                assert_eq!(
                    client.copy(&[from], &to, &CopyOptions::default()).await.unwrap().counts.files,
                    1
                );
                client.delete(&[to], ChangeOptions::default()).await.map(|_| 2).unwrap()
            }
            (_, 0) => {
                client.write(&own, b"one\n", WriteOptions::default()).await.unwrap();
                client
                    .edit(&own, &[Edit::new("one", "two")], EditOptions::default())
                    .await
                    .unwrap();
                assert_eq!(client.read(&own).await.unwrap(), b"two\n");
                3
            }
            (_, 1) => {
                let mut search = client.search(
                    &Query::Literal("777".into()),
                    &[place("far:tree")],
                    &SearchOptions::default(),
                );
                while search.next().await.unwrap().is_some() {}
                assert_eq!(search.summary().results, 50);
                1
            }
            (_, 2) => {
                let output = client
                    .output(&place("far:"), &Command::new("echo").arg(caller.to_string()))
                    .await
                    .unwrap();
                assert_eq!(output.stdout, format!("{caller}\n").as_bytes());
                1
            }
            (_, 3) => client.stat(&place("far:tree")).await.map(|_| 1).unwrap(),
            _ => {
                reads.push(small_read(&client).await);
                1
            }
        };
        // Both ends share this machine's processors, which must not be what is measured.
        tokio::time::sleep(Duration::from_millis(if caller < 2 { 0 } else { random.u64(..400) }))
            .await;
    }
    (calls, reads)
}
