//! Targets in another account and in a container, with the real sudo and the real Podman.

use longreach_lab::{Lab, ServerOptions, assert_same_tree, is_alive, wait_until};
use serde_json::json;

use crate::AWKWARD_TREE;

/// Gives the server an account `service` that cannot log in, sudo rules, and a Podman of its own.
const HOST: &str = r#"
    cd ..; mkdir service containers; chown 60124:60124 service
    echo "service:*:60124:60124::$PWD/service:/usr/sbin/nologin" >>/etc/passwd
    echo "locked:*:60125:60125::/:/bin/sh" >>/etc/passwd
    printf 'Defaults !fqdn, !syslog, use_pty\nroot ALL=(ALL) ALL\nlab ALL=(root, service) NOPASSWD: ALL\nlab ALL=(locked) ALL\n' >sudoers
    chmod 440 sudoers; mount --bind sudoers /etc/sudoers
    cp /etc/containers/policy.json containers
    printf '[storage]\ndriver = "vfs"\ngraphroot = "/var/lib/containers"\nrunroot = "/run/containers"\n' >containers/storage.conf
    printf '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]\nnetns = "none"
        [engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\nlock_type = "file"\n' >containers/containers.conf
    mount --bind containers /etc/containers; mount -t tmpfs -o mode=755 none /run; mount -t tmpfs -o mode=755 none /var/lib
"#;

/// A host with the container `web`, in which `/bin/sh` is the only file. It is the target `app`.
struct Host(Lab);

impl Host {
    fn new(settings: &str) -> Self {
        let host = Self(Lab::with(&ServerOptions { prepare: HOST, ..Default::default() }));
        host.0.remote.sh("mkdir -p image/bin image/work; mkdir -m 1777 image/tmp; cp $(command -v busybox) image/bin/sh
            tar -C image --owner 0 --group 0 -c . | sudo podman import -q - bare");
        host.create();
        host.0.ctl("targets add app box /work").ok();
        host.configure(settings);
        host
    }

    fn configure(&self, settings: &str) {
        self.0.write(".config/longreach/config.toml", format!("[targets.app]\n{settings}\n"));
    }

    fn podman(&self, arguments: &str) -> String {
        self.0.remote.sh(&format!("sudo podman {arguments}")).trim().to_owned()
    }

    fn create(&self) -> String {
        self.podman("run --detach --name web --hostname inside bare sh -c 'sleep 600'")
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.0.remote.sh("sudo podman rm --all --force --time 0 || true");
    }
}

const THROUGH_SUDO: &str = "sudo = 'root'\ncontainer = { engine = 'podman', id = 'web' }";

/// Uses every kind of command on `target`.
fn everything_works(lab: &Lab, target: &str) {
    lab.sh(&format!("{AWKWARD_TREE}\ntree original; printf '\\020\\021' >original/detach-keys
        ctl copy original {target}:tree; ctl move {target}:tree back --yes
        echo one | ctl write {target}:file; ctl edit {target}:file --old one --new two; ctl search two {target}:
        ctl exec {target} -- sh -c cat <original/random | cmp - original/random
        ctl exec {target} --tty -c 'test -t 0'; echo 'exit 0' | ctl shell {target}; ctl doctor {target}
        job=$(ctl job start {target} -c 'read word; cat $word'); ctl disconnect
        ctl job send $job file --enter; ctl job wait $job --until two; ctl job remove --force $job; ctl delete {target}:file"));
    assert_same_tree(&lab.work.join("original"), &lab.work.join("back"));
}

#[test]
fn every_command_works_as_another_account() {
    let lab = Lab::with(&ServerOptions { prepare: HOST, ..Default::default() });
    let set = |account: &str| {
        lab.write(".config/longreach/config.toml", format!("[targets.box]\nsudo = \"{account}\"\n"))
    };
    assert_eq!(lab.sh("ctl exec box -- id -un"), "lab\n");
    set("service");
    assert_eq!(lab.sh("ctl exec box -c 'id -un; basename $PWD'"), "service\nservice\n");
    everything_works(&lab, "box");
    let helper = lab.helper_pid("box");
    lab.ctl("disconnect").ok();
    wait_until("the helper has gone", || !is_alive(helper));

    for (account, why) in [("locked", "a password is required"), ("$(touch pwned)", "unknown user")]
    {
        set(account);
        lab.ctl("stat box:").refuses("sudo-refused").says(why);
    }
    set("-s");
    lab.ctl("stat box:").refuses("invalid-config").says("targets.box.sudo");
}

#[test]
fn what_has_become_root_and_cannot_be_ended_is_reported() {
    let lab = Lab::with(&ServerOptions { prepare: HOST, ..Default::default() });
    let script = "sudo setsid -f sh -c \"echo \\$\\$ >pids; exec sleep 600\"; sleep 600";
    lab.ctl(&format!("exec box --timeout 2 --grace 0 -c '{script}'"))
        .exits(124)
        .says("1 process of the command could not be ended");
    longreach_lab::signal(crate::pids(&lab, 1)[0], nix::sys::signal::Signal::SIGKILL);
}

#[test]
fn every_command_works_in_a_container_that_has_only_sh() {
    let host = Host::new(THROUGH_SUDO);
    assert_eq!(host.0.sh("ctl exec app -c 'hostname; pwd; ls /bin'"), "inside\n/work\nsh\n");
    everything_works(&host.0, "app");
    host.0.ctl("disconnect").ok();
    wait_until("the helper has gone", || !host.podman("top web args").contains("serve"));
}

#[test]
fn a_container_is_pinned_and_only_started_when_asked() {
    let host = Host::new(THROUGH_SUDO);
    let (lab, first) = (&host.0, host.podman("inspect --format '{{.Id}}' web"));
    lab.ctl("job start app --name j -c 'sleep 600'").ok();
    let expected = json!({ "id": first, "name": "web", "state": "running", "image": "localhost/bare:latest", "engine": "podman", "pinned": true });
    assert_eq!(lab.ctl("containers app --json").ok().json(), [expected]);

    host.podman("stop --time 0 web");
    lab.ctl("stat app:").refuses("container-stopped").says("ctl containers app --start");
    lab.ctl("doctor app")
        .refuses("container-stopped")
        .says("sudo          ok")
        .says("container     failed");
    lab.ctl("containers app").ok().says("exited");
    lab.ctl("containers app --start").ok().says("was started");
    lab.ctl("job status app:j").ok().says("lost");

    host.podman("rm --force --time 0 web");
    lab.ctl("stat app:").refuses("container-unavailable").says("no such container");
    let second = host.create();
    lab.ctl("exec app -c ': >/work/touched'")
        .exits(125)
        .says("[container-changed]")
        .says(&first[..12]);
    lab.ctl("containers app --start").refuses("container-changed");
    lab.ctl("containers app --pin").ok().says(&second);
    assert_eq!(lab.sh("ctl list app:"), "");

    lab.write(".config/longreach/config.toml", "[targets.box]\nsudo = 'root'\n");
    lab.ctl("containers box").ok().says(&second[..12]);
    lab.ctl("containers box --start").refuses("invalid-input");
}

#[test]
fn a_container_is_reached_through_a_socket_and_as_a_user() {
    let host = Host::new("");
    let (lab, id) = (&host.0, host.podman("inspect --format '{{.Id}}' web"));
    // It leaves by itself once it is idle.
    lab.remote.sh(
        "sudo setsid -f podman system service --time 10 unix:///run/engine.sock >/dev/null 2>&1
        until sudo chown lab /run/engine.sock 2>/dev/null; do sleep 0.05; done",
    );
    host.podman("exec web sh -c 'chmod 777 /work'");
    host.configure(&format!("container = {{ engine = 'podman', id = '{id}', user = '1234', socket = '/run/engine.sock' }}"));
    assert_eq!(lab.sh("ctl exec app -c 'id -u; hostname'"), "1234\ninside\n");
    everything_works(lab, "app");

    host.configure("container = { engine = 'podman', id = 'web', socket = '/run/none.sock' }");
    lab.ctl("stat app:").refuses("container-unavailable").says("none.sock");
    host.configure("container = { engine = 'lxc', id = 'web' }");
    lab.ctl("stat app:").refuses("invalid-config").says("`docker` or `podman`");
}

#[test]
fn a_start_whose_link_is_lost_during_its_approval_still_runs_on_the_host() {
    let host = Host::new(&format!("{THROUGH_SUDO}\nask = ['exec']"));
    let link = host.0.link("far", &host.0.remote, longreach_lab::Shape::GIGABIT);
    host.0.sh("ctl targets remove app; ctl targets add app far /work");
    host.podman("stop --time 0 web");
    let approve = move |_| {
        link.cut();
        async {
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
            true
        }
    };
    let (client, place) = (host.0.client().approver(approve).build(), "app:".parse().unwrap());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (container, was_stopped) = runtime.block_on(client.start_container(&place)).unwrap();
    assert_eq!((&*container.state, was_stopped), ("running", true));
}
