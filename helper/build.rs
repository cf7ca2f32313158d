//! Tells the controller's build script where the helper's source is, in a checkout or a registry.

fn main() {
    let protocol = std::env::var("DEP_LONGREACH_PROTOCOL_SOURCE").expect("set by the dependency");
    let source = std::env::var("CARGO_MANIFEST_DIR").expect("set by Cargo");
    // By its whole path, so that moving the checkout runs this again.
    println!("cargo::rerun-if-changed={source}/build.rs");
    println!("cargo::metadata=source={source}");
    println!("cargo::metadata=protocol_source={protocol}");
}
