//! One piece of work, as scripts and as a call of the library.
//!
//! `$H` and `$H2` are the two targets' aliases, and `$SSH` is a peer's ssh. `$CORPUS` holds the
//! inputs, which all ends can read; `$LINUX` is one of them. `bench` is scratch space, here and in
//! the targets' homes `$HOME1` and `$HOME2`.

use std::pin::Pin;

use crate::bench::Bench;

pub type Call = for<'a> fn(&'a Bench) -> Pin<Box<dyn Future<Output = longreach::Result<()>> + 'a>>;

pub struct Row {
    pub name: &'static str,
    pub links: &'static [&'static str],
    pub runs: usize,
    /// Runs once, untimed.
    pub prepare: &'static str,
    /// Runs before each timing, untimed.
    pub reset: &'static str,
    /// Empty for what only the library does.
    pub ctl: &'static str,
    /// The name and the arguments of a tool, which is timed in the place of `ctl`.
    pub tool: (&'static str, &'static str),
    pub library: Option<Call>,
    pub peers: &'static [(&'static str, &'static str)],
    /// Runs after the first timing of `ctl` and of the library, and must succeed.
    pub verify: &'static str,
    pub counts_bytes: bool,
    /// Whether it is first run twice, and the helpers get ten seconds for their indexes.
    pub warms: bool,
}

pub const ALL_LINKS: &[&str] = &["loopback", "gigabit", "wan"];

pub const ROW: Row = Row {
    name: "",
    links: &["loopback", "wan"],
    runs: 21,
    prepare: "",
    reset: "",
    ctl: "",
    tool: ("", ""),
    library: None,
    peers: &[],
    verify: "",
    counts_bytes: false,
    warms: false,
};

/// For the scripts that are not timed.
pub const FUNCTIONS: &str = r#"
    # Gives the first target a committed copy of the tree $1 as $2, with ten changed files.
    repository() {
        [ -d "$HOME1/$2" ] || {
            ctl copy "loopback:$1" "loopback:$2"
            $SSH loopback "cd $2; rm -f .gitignore; git init -q; git add -f .; git -c gc.auto=0 -c user.name=Lab -c user.email=lab@example.invalid commit -qm start
                for file in Makefile \$(git ls-files '*.c' | head -n 9); do echo changed >>\$file; done; sleep 1"
        }
        $SSH loopback git -C "$2" reset -q
    }
    # Makes stdin a file of the first target's account.
    put() { cat >"$HOME1/$1"; chown --reference "$HOME1" "$HOME1/$1"; }
    # Checks that `ctl` prints the lines that the first peer does, of those that match $1.
    same_lines() {
        eval "$CTL" | sed "s/^$H://" | grep -a -e "${1:-}" | sort >ours
        eval "$PEER" | grep -a -e "${1:-}" | sort | cmp - ours
        test -s ours
    }
    same_tree() { rsync -naic --delete --no-owner --no-group "$1/" "$2" >differences; test ! -s differences; }
"#;

/// A [`Call`] with this body, which may use `?`.
#[macro_export]
macro_rules! call {
    (|$bench:ident| $body:expr) => {
        Some(|$bench| {
            Box::pin(async move {
                let _ = $body;
                Ok(())
            })
        })
    };
}
