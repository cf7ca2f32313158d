//! Tells the controller's build script where the helper's source is, in a checkout or a registry.

fn main() {
    let protocol = std::env::var("DEP_LONGREACH_PROTOCOL_SOURCE").expect("set by the dependency");
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=source={}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::metadata=protocol_source={protocol}");
}
