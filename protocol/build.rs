//! Tells the helper's build script where this crate's source is, in a checkout or a registry.

fn main() {
    let source = std::env::var("CARGO_MANIFEST_DIR").expect("set by Cargo");
    // By its whole path, so that moving the checkout runs this again.
    println!("cargo::rerun-if-changed={source}/build.rs");
    println!("cargo::metadata=source={source}");
}
