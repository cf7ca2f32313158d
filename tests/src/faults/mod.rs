//! Runs commands under faults that strike at seeded points, and checks what each leaves.

mod scenario;
mod state;
mod tracer;

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{SIGKILL, SIGTERM, kill};
use nix::unistd::Pid;
use scenario::{AREAS, SCENARIOS, START, Scenario};
use state::State;
use tracer::Tracer;

use crate::{Lab, Link, Run, ServerOptions, Shape, UID, is_alive, signal, wait_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    CutLink,
    KillHelper,
    KillController,
    FillDisk,
}

const FAULTS: [Fault; 4] =
    [Fault::CutLink, Fault::KillHelper, Fault::KillController, Fault::FillDisk];

/// How often each fault ended with each effect.
pub type Tally = BTreeMap<(Fault, String), u64>;

/// Injects `count` faults, of each kind into each command in turn, at points that follow from
/// `seed`. Only commands whose name holds `filter` take part. Panics at the first that breaks a rule.
pub fn inject(seed: u64, count: u64, filter: &str) -> Tally {
    let (mut rig, mut tally, mut random) =
        (Rig::new(), Tally::new(), fastrand::Rng::with_seed(seed));
    let scenarios = SCENARIOS.iter().filter(|scenario| scenario.name.contains(filter));
    let cases = scenarios.flat_map(|scenario| FAULTS.map(|fault| (scenario, fault)));
    for (scenario, fault) in cases.cycle().take(count as usize) {
        let area = *random.choice(scenario.areas).unwrap();
        let mut points = rig.reference(scenario, area).points;
        // Threads take their turns differently each time, so a late point may never come.
        let effect = loop {
            let point = random.u64(..points);
            match rig.trial(scenario, area, fault, point) {
                Ok(Some(effect)) => break effect,
                Ok(None) => points = point.max(1),
                Err(why) => panic!(
                    "{}: {fault:?} at point {point} of {points} in {area}: {why}",
                    scenario.name
                ),
            }
        };
        *tally.entry((fault, effect)).or_default() += 1;
    }
    tally
}

/// What a run without a fault shows.
struct Reference {
    before: State,
    after: State,
    points: u64,
}

struct Rig {
    links: [Link; 2],
    lab: Lab,
    references: HashMap<(&'static str, &'static str), Reference>,
}

fn target_of(area: &str) -> (&'static str, usize) {
    if area == "far" { ("two", 1) } else { ("one", 0) }
}

impl Rig {
    fn new() -> Self {
        let prepare = format!(
            "for area in {}; do mkdir $area; mount -t tmpfs -o size=3m,uid={UID},mode=755 none $area; done",
            AREAS.join(" ")
        );
        let lab = Lab::with(&ServerOptions { prepare: &prepare, ..Default::default() });
        lab.remote.sh(START);
        let shape = Shape { round_trip: Duration::from_millis(1), megabits: 1000 };
        Self {
            links: ["one", "two"].map(|alias| lab.link(alias, &lab.remote, shape)),
            lab,
            references: HashMap::new(),
        }
    }

    fn reset(&self, scenario: &Scenario) {
        let copies: String =
            scenario.files.iter().map(|(from, to)| format!("cp -a start/{from} {to}; ")).collect();
        let areas = AREAS.join(" ");
        // The local user is root, and leaves root's files.
        self.script(&format!("find {areas} -mindepth 1 -delete; rm -rf .local/state; {copies}"))
            .ok();
    }

    /// As the local user, but among the server's mounts.
    fn command(&self, script: &str) -> std::process::Command {
        let mut command = self.lab.command("nsenter");
        command.args([
            "--mount",
            "--target",
            &self.lab.remote.pid().to_string(),
            "sh",
            "-ec",
            &format!("cd \"$ROOT\"; {script}"),
        ]);
        command.env("ROOT", &self.lab.remote.home);
        command
    }

    fn script(&self, script: &str) -> Run {
        Run::of(&mut self.command(script))
    }

    fn helper(&self, target: &str) -> u64 {
        self.lab.ctl(&format!("stat {target}:")).ok();
        self.lab.helper_pid(target)
    }

    fn reference(&mut self, scenario: &Scenario, area: &'static str) -> &Reference {
        if !self.references.contains_key(&(scenario.name, area)) {
            self.reset(scenario);
            let before = State::take(&self.lab.remote);
            let (run, points) = self.run(scenario, area, u64::MAX, |_| {});
            run.ok();
            let after = State::take(&self.lab.remote);
            assert!(
                after.visible != before.visible && after.litter.is_empty() && points > 0,
                "{}",
                scenario.name
            );
            self.references.insert((scenario.name, area), Reference { before, after, points });
        }
        &self.references[&(scenario.name, area)]
    }

    /// Runs the command. At `point` of the process that works in `area`, `strike` gets the PID of `ctl`.
    fn run(
        &self,
        scenario: &Scenario,
        area: &str,
        point: u64,
        strike: impl FnOnce(u64) + Send,
    ) -> (Run, u64) {
        let helpers = ["one", "two"].map(|target| self.helper(target));
        // It waits to be traced, and is no child of ours, whose end the tracer could take away.
        let mut command =
            self.command(r#"sh -c 'echo $$; read go; eval "exec ctl --json $ARGUMENTS"'; exit"#);
        command
            .env("ARGUMENTS", scenario.arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (mut stdout, mut line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut line).unwrap();
        let ctl = line.trim().parse().unwrap();
        std::thread::scope(|scope| {
            let traced = if area == "here" { ctl } else { helpers[target_of(area).1] };
            let tracer = Tracer::attach(scope, traced, point, move || strike(ctl));
            child.stdin.take().unwrap().write_all(b"\n").unwrap();
            let mut printed = Vec::new();
            stdout.read_to_end(&mut printed).unwrap();
            let points = tracer.finish();
            let output =
                std::process::Output { stdout: printed, ..child.wait_with_output().unwrap() };
            (Run::new(scenario.name.into(), output), points)
        })
    }

    /// Returns the effect that was reported, or `None` if the point never came.
    fn trial(
        &self,
        scenario: &Scenario,
        area: &'static str,
        fault: Fault,
        point: u64,
    ) -> Result<Option<String>, String> {
        let Reference { before, after, .. } = &self.references[&(scenario.name, area)];
        let ((target, link), filler) =
            (target_of(area), self.lab.remote.path(scenario.areas[0]).join("filler"));
        self.reset(scenario);
        let helper = self.helper(target);
        let (run, points) = self.run(scenario, area, point, |ctl| {
            let end = |pid: u64| _ = kill(Pid::from_raw(pid as i32), SIGKILL);
            match fault {
                Fault::CutLink => self.links[link].cut(),
                Fault::KillHelper => end(helper),
                Fault::KillController => end(ctl),
                Fault::FillDisk => drop(std::fs::write(&filler, vec![1; 4 << 20]).unwrap_err()),
            }
            // The others notice while this thread still stands at its point.
            std::thread::sleep(Duration::from_millis(15));
        });
        std::fs::remove_file(&filler).ok();
        if points <= point {
            return run.ok().stdout.lines().next().map(|_| None).ok_or("it said nothing".into());
        }
        let was_killed = fault == Fault::KillController && run.status == 137;
        match fault {
            Fault::CutLink | Fault::KillHelper => {
                wait_until("the helper has gone", || !is_alive(helper));
                // A holder may take a moment longer to notice, which a read rides out.
                self.helper(target);
            }
            Fault::KillController => ["one", "two"]
                .into_iter()
                .filter(|target| scenario.arguments.contains(&format!("{target}:")))
                .for_each(|target| self.wait_until_idle(target)),
            Fault::FillDisk => {}
        }

        let now = State::take(&self.lab.remote);
        now.check_is_between(before, after, scenario)
            .map_err(|why| format!("{why}\n{run}\n{now:?}"))?;
        let effect = match run.status {
            _ if was_killed => "(killed)".into(),
            0 => "applied".into(),
            _ => run.last_json()["error"]["effect"]
                .as_str()
                .ok_or(format!("it gave no effect: {run}"))?
                .to_owned(),
        };
        let is_true = match &*effect {
            "applied" => now.visible == after.visible,
            "not-applied" => now.visible == before.visible && run.status == 2,
            // A replacement that was killed after a batch cannot know that it was the last.
            "partial" => {
                now.visible != after.visible
                    || !scenario.is_witnessed()
                    || (scenario.name, fault) == ("replace", Fault::KillHelper)
            }
            "unknown" => fault == Fault::KillHelper && !scenario.is_witnessed(),
            _ => was_killed,
        };
        if !is_true {
            return Err(format!("the effect is not {effect}: {run}\n{now:?}"));
        }
        if scenario.is_witnessed() && !now.litter.is_empty() {
            return Err(format!("it left {:?}: {run}", now.litter));
        }

        // What is not the same when it is done twice is only run again if it was not done.
        if now.visible != after.visible || !scenario.is_witnessed() {
            let again = self.script(&format!("ctl {}", scenario.arguments));
            let last = State::take(&self.lab.remote);
            if last != *after || (again.status != 0 && now.visible != after.visible) {
                return Err(format!(
                    "running it again does not converge: {run}\n{now:?}\n{again}\n{last:?}"
                ));
            }
        }
        Ok(Some(effect))
    }

    /// Cancelled work may still be clearing up. A helper that is told to go first lets it finish.
    fn wait_until_idle(&self, target: &str) {
        let helper = self.helper(target);
        signal(helper, SIGTERM);
        wait_until("the helper has gone", || !is_alive(helper));
        self.helper(target);
    }
}
