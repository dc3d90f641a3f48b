//! The shape that docs/architecture.md describes.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tallyhold_providers::REGISTERED;
use tallyhold_rules::ProviderName;

/// A crate may import only those on earlier lines.
const LAYERS: [&[&str]; 10] = [
    &["rules"],
    &["runtime"],
    &["store", "providers"],
    &["accounts"],
    &["billing", "metering", "outgoing", "upkeep"],
    &["platform"],
    &["admin", "apply", "gate", "intake", "outbox", "reconciler", "reporter", "sweeper"],
    &["sandbox"],
    &["tallyhold"],
    &["tests"],
];
const MAX_FILES_NAMING_A_PROVIDER: usize = 9;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn layer(package: &str) -> usize {
    let name = package.trim_start_matches("tallyhold-");
    LAYERS.iter().position(|layer| layer.contains(&name)).unwrap_or_else(|| panic!("give {package} a layer"))
}

#[test]
fn imports_run_one_way() {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .current_dir(root())
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    assert_eq!(packages.len(), LAYERS.concat().len());
    for package in packages {
        let name = package["name"].as_str().unwrap();
        for import in package["dependencies"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()) {
            assert!(!import.starts_with("tallyhold") || layer(import) < layer(name), "{name} imports {import}");
            assert!(
                layer(name) > 0 || !["tokio", "futures", "fastrand"].contains(&import),
                "the rules import {import}"
            );
        }
    }
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let found = |path: PathBuf| match path.extension().and_then(|it| it.to_str()) {
        _ if path.is_dir() => sources(&path),
        Some("rs" | "py" | "ts" | "js") => vec![path],
        _ => Vec::new(),
    };
    std::fs::read_dir(folder).into_iter().flatten().flat_map(|entry| found(entry.unwrap().path())).collect()
}

/// A crate's `test = false` saves a build, and would silently skip the tests beside its code.
#[test]
fn every_unit_test_is_run() {
    let crates = ["shared", "functions"].into_iter().flat_map(|it| std::fs::read_dir(root().join(it)).unwrap());
    for folder in crates.map(|entry| entry.unwrap().path()).chain([root().join("cli")]) {
        let read = |file: &Path| std::fs::read_to_string(file).unwrap();
        let has_tests = sources(&folder.join("src")).iter().any(|file| read(file).contains("#[cfg(test)]"));
        assert!(!has_tests || !read(&folder.join("Cargo.toml")).contains("[lib]\ntest = false"), "{folder:?}");
    }
}

fn names(file: &Path, provider: ProviderName) -> bool {
    std::fs::read_to_string(file).unwrap().to_lowercase().contains(provider.as_str())
}

#[test]
fn few_files_outside_its_folder_name_a_provider() {
    let parts =
        ["shared", "functions", "clients"].into_iter().flat_map(|it| std::fs::read_dir(root().join(it)).unwrap());
    let parts = parts.map(|entry| entry.unwrap().path()).chain([root().join("cli")]);
    let mut naming: Vec<PathBuf> = parts
        .filter(|it| !it.ends_with("providers") && !it.ends_with("sandbox"))
        .flat_map(|it| sources(&it.join("src")))
        .collect();
    naming.retain(|file| REGISTERED.iter().any(|it| names(file, it.name)));
    assert!((1..=MAX_FILES_NAMING_A_PROVIDER).contains(&naming.len()), "{naming:#?}");

    let seam = root().join("shared/providers/src");
    for provider in REGISTERED.iter().map(|it| it.name) {
        let mut outside = sources(&seam);
        outside.retain(|file| names(file, provider) && !file.starts_with(seam.join(provider.as_str())));
        assert_eq!(outside, [seam.join("lib.rs")]);
    }
}
