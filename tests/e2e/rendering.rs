//! Pages in the target's real Chromium.

use longreach_lab::{Dialect, Lab, ServerOptions, Website, reply, wait_until};
use serde_json::json;

use crate::agent_in_app;

const APP: &str = r#"<title>App</title><noscript>Enable JavaScript</noscript><div id=root></div><script>
    alert("hello");
    fetch("/data").then(answer => answer.text()).then(text => {
        root.textContent = `${text}, visit ${localStorage.visits = +(localStorage.visits ?? 0) + 1}`;
    });
    setInterval(() => document.body.style.background = `hsl(${performance.now() / 10} 80% 50%)`, 20);
</script>"#;

/// It is also the target's proxy, so that Chromium reaches nothing else.
fn website(lab: &Lab) -> Website {
    let site = Website::start(|path| match path {
        "/" => reply(200, "Content-Type: text/html\r\n", APP),
        "/data" => reply(200, "", "from a script"),
        "/stuck" => {
            reply(200, "Content-Type: text/html\r\n", "<script>fetch('/seen'); for (;;);</script>")
        }
        _ => reply(404, "Content-Type: text/html\r\n", "<p>gone"),
    });
    lab.remote.sh(&format!("echo 'export all_proxy=http://127.0.0.1:{}' >.profile", site.port));
    site
}

fn size(png: &[u8]) -> [u32; 2] {
    [16, 20].map(|offset| u32::from_be_bytes(png[offset..offset + 4].try_into().unwrap()))
}

#[test]
fn scripts_run_in_a_fresh_sandboxed_browser_that_leaves_nothing() {
    let lab = Lab::default();
    let site = website(&lab);
    let fetch = |rest: &str| lab.ctl(&format!("fetch box localhost:{}/{rest}", site.port));
    assert_eq!(fetch("").ok().stdout, "from a script, visit 1\n");
    let page = fetch(" --render --json").ok().last_json();
    assert_eq!(
        (&page["text"], &page["rendered"]),
        (&json!("from a script, visit 1\n"), &json!(true))
    );

    fetch(" --screenshot shot.png --region 10,10,200x900 --scale 2 --frames 2 --interval 0.3")
        .ok()
        .says("saved shot-02.png");
    let [first, second] =
        ["shot-01.png", "shot-02.png"].map(|name| std::fs::read(lab.work.join(name)).unwrap());
    assert!(size(&first) == [400, 1800] && first != second);
    fetch(" --screenshot big.png --scale 5").refuses("too-large");
    fetch(" --screenshot none.png --scale 0").refuses("invalid-input");
    fetch(" --screenshot long.png --frames 9 --interval 9").refuses("too-large");

    let strangers: Vec<_> =
        site.requests().into_iter().filter(|head| !head.starts_with("GET /")).collect();
    assert_eq!(strangers, [""; 0]);

    let mut stuck = lab
        .ctl_command(&["fetch", "box", &format!("localhost:{}/stuck", site.port)])
        .spawn()
        .unwrap();
    wait_until("the page is loaded", || {
        site.requests().iter().filter(|head| head.contains("/stuck")).count() > 1
    });
    let processes = lab.remote.strays().concat();
    assert!(
        processes.contains("--type=renderer") && !processes.contains(" --no-sandbox --"),
        "{processes}"
    );
    stuck.kill().and_then(|()| stuck.wait()).unwrap();
    wait_until("the browser is gone", || lab.remote.strays().is_empty());
    assert_eq!(
        lab.remote.sh("ls -A $TMPDIR; ls -A . .cache | grep -i -e chrom -e pki -e config || true"),
        ""
    );
}

#[test]
fn an_agent_gets_a_screenshot_as_an_image() {
    let lab = Lab::default();
    let (site, mut agent) = (website(&lab), agent_in_app(&lab, Dialect::Current, ""));
    let answer = agent
        .call(
            "fetch",
            json!({ "url": format!("localhost:{}", site.port), "screenshot": true, "scale": 0.5 }),
        )
        .ok();
    assert_eq!(answer.call["result"]["content"][1]["mimeType"], "image/png");
}

#[test]
fn without_chromium_nothing_is_rendered() {
    let prepare = "mount --bind /dev/null /usr/bin/chromium; for name in chromium-browser google-chrome google-chrome-stable; do ! path=$(command -v $name) || mount --bind /dev/null $path; done";
    let lab = Lab::with(&ServerOptions { prepare, ..Default::default() });
    let url = format!("localhost:{}", website(&lab).port);
    for option in ["", "--render", "--screenshot a.png"] {
        lab.ctl(&format!("fetch box {url} {option}"))
            .refuses("command-not-found")
            .says("no Chromium");
    }
    lab.ctl(&format!("fetch box {url} --raw")).ok().says("<noscript>");
}
