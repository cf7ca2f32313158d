//! Random queries among random changes.

use longreach::{Case, Filter, SearchOptions};
use longreach_lab::Lab;

use super::Searcher;

const STEPS: u32 = 500;
const NAMES: [&str; 5] = ["a", "b.rs", "c.txt", ".h", "Dee"];
const WORDS: [&str; 9] = [
    "needle",
    "Needle",
    "NEEDLES",
    "haystack",
    "stack_top",
    "\u{212a}elvin",
    "kelvin",
    "écoles",
    "ÉCOLES",
];
const GLOBS: [&str; 10] =
    ["*.RS", "d*", "**/a/*.txt", "de?", "*.{rs,txt}", "?.rs", "*.t*", "/a*", "a/**", "{a,Dee}/*e"];
const RULES: [&str; 8] = ["a", "/a", "*.rs", "!b.rs", "a/c.txt", "**/Dee/a", "!.h", "Dee/"];

fn pick<'a>(random: &mut fastrand::Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn random_path(random: &mut fastrand::Rng, depth: usize) -> String {
    (0..random.usize(..=depth))
        .fold("t".into(), |path, _| format!("{path}/{}", pick(random, &["a", "a", "Dee", ".h"])))
}

/// Many fail, as when a file is in the way. That is a change too, or none.
fn random_change(random: &mut fastrand::Rng) -> String {
    let [directory, other_directory] = [(); 2].map(|()| random_path(random, 3));
    let [path, other] = [&directory, &other_directory]
        .map(|directory| format!("{directory}/{}", pick(random, &NAMES)));
    let (text, rule) =
        (format!("{} {}", pick(random, &WORDS), pick(random, &WORDS)), pick(random, &RULES));
    let change = match random.u8(..26) {
        0..=7 => format!("echo {text} >{path}"),
        8..=9 => format!("echo {text} >>{path}"),
        10 => format!("echo {text} >new; mv -T new {path}"),
        11..=12 => format!("mv -T {path} {other}"),
        13 => format!("rm -r {path}"),
        14 => format!("cp -rT {path} {other}"),
        // Beside it, since a link in a directory that is not watched has no event.
        15 => {
            let link = format!("{directory}/{}", pick(random, &NAMES));
            format!("ln -T {path} {link} && echo {text} >>{link}")
        }
        16 => format!("echo {text} | iconv -t UTF-16 >{path}"),
        17 => format!("rm -rf away; mv {path} away; mv -T away {other}"),
        18..=19 => format!(
            "echo '{rule}' >{directory}/{}",
            pick(random, &[".gitignore", ".ignore", ".rgignore"])
        ),
        20 => format!("rm -f {directory}/.gitignore {directory}/.ignore {directory}/.rgignore"),
        21 => format!(
            "echo '{rule}' >{}",
            pick(random, &[".ignore", ".config/git/ignore", "t/.git/info/exclude"])
        ),
        22 => format!("rm -r {directory}/.git || mkdir -p {directory}/.git/info"),
        23 => format!("cp -rT {directory} copy; rm -r {directory}; mv -T copy {directory}"),
        24 => format!("rm -rf {path}; mkdir {path}; echo {text} >{path}/a"),
        _ => format!(": >{path}"),
    };
    format!("(mkdir -p {directory} {other_directory}; {change}) 2>/dev/null || true")
}

#[test]
fn random_queries_among_random_changes_equal_a_plain_scan_and_ripgrep() {
    let (lab, mut random, mut ruled_out) = (Lab::default(), fastrand::Rng::with_seed(9), 0);
    let searcher = Searcher::new(&lab);
    lab.remote.sh("mkdir -p t/.git/info .config/git");
    for step in 0..STEPS {
        let changes: Vec<_> = (0..random.usize(1..4)).map(|_| random_change(&mut random)).collect();
        lab.remote.sh(&changes.join("\n"));
        let place = Some(random_path(&mut random, 1))
            .filter(|place| lab.remote.path(place).is_dir())
            .unwrap_or("t".into());
        let (word, other) = (pick(&mut random, &WORDS), pick(&mut random, &WORDS));
        let regex = |pattern: String| (format!("regex:{pattern}"), Some(format!("-e '{pattern}'")));
        let (query, theirs) = match random.u8(..11) {
            0 => regex(format!("{word}|{other}")),
            1 => regex(format!(r"^({word})+\s?(?i){other}")),
            2 => regex(format!("({word})?.[hH]ays[st]ack")),
            7 => regex(format!("(needle|stack_|[ké])(top|s?|elvin|[cC]oles) ({word}|x)")),
            8 => regex(format!(r"{word}\W[\w.]+$")),
            3 => (format!("bool:{word} OR NOT {other}"), None),
            4 => (format!("bool:{word} AND {other}"), None),
            5 => (format!("files:{}", pick(&mut random, &GLOBS)), None),
            6 => ("files:".into(), Some("--files".into())),
            _ => (word.into(), Some(format!("-F {word}"))),
        };
        let mut rarely = |choices: &[&str]| {
            Vec::from_iter((random.u8(..6) == 0).then(|| pick(&mut random, choices).to_owned()))
        };
        let (globs, exclude, include) = (
            rarely(&["*.rs", "!a", "*", "Dee/*"]),
            rarely(&["a", "*.txt"]),
            rarely(&["a", "*.rs"]),
        );
        let (case, case_flag) =
            [(Case::Smart, "-S"), (Case::Sensitive, "-s"), (Case::Insensitive, "-i")]
                [random.usize(..3)];
        let [hidden, no_ignore, word] = [(); 3].map(|()| random.u8(..6) == 0);
        let options = SearchOptions {
            case,
            hidden,
            no_ignore,
            word,
            globs,
            filter: Filter { include, exclude },
            ..Default::default()
        };

        let (found, summary) = searcher.search(&query, &place, &options);
        let (plain, plain_summary) =
            searcher.search(&query, &place, &SearchOptions { no_index: true, ..options.clone() });
        let context =
            format!("step {step}: {query} in {place} with {options:?} after {changes:#?}");
        assert_eq!(found, plain, "{context}");
        let Filter { include, exclude } = &options.filter;
        if [&options.globs, include, exclude].into_iter().all(Vec::is_empty) {
            assert_eq!(summary.files_searched, plain_summary.files_searched, "{context}");
        }
        // What an index has wrong about an ignored directory shows only in a search of that.
        let places = (step % 10 == 0).then(|| lab.remote.sh("find t -maxdepth 2 -type d"));
        for place in places.unwrap_or_default().lines() {
            let [found, plain] = [false, true].map(|no_index| {
                let options = SearchOptions { no_index, ..Default::default() };
                searcher.search("files:", place, &options).0
            });
            assert_eq!(found, plain, "{place} at {context}");
        }
        ruled_out += u32::from(summary.files_ruled_out > 0);

        if let Some(theirs) = theirs
            .filter(|_| options.filter.include.is_empty() && options.filter.exclude.is_empty())
        {
            let flags = [(hidden, "--hidden"), (no_ignore, "--no-ignore"), (word, "-w")]
                .map(|(is_on, flag)| if is_on { flag } else { "" })
                .join(" ");
            let globs: String = options.globs.iter().map(|glob| format!("-g '{glob}'")).collect();
            let home = lab.remote.home.display();
            let expected = lab.run(&format!("cd {home}/{place}; HOME={home} rg -nH {case_flag} {flags} {globs} {theirs} </dev/null"));
            let expected: Vec<_> =
                expected.sorted_lines().iter().map(|line| format!("{place}/{line}")).collect();
            assert_eq!(found, expected, "{context}");
        }
    }
    assert!(ruled_out > STEPS / 5, "the index has served only {ruled_out} times");
}
