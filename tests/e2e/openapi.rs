//! The document that the functions serve is the one that their routes generate.

#[test]
fn the_served_document_is_current() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/platform/openapi.json");
    let generated = tallyhold::openapi();
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(file, format!("{generated:#}\n")).unwrap();
    }
    let served: serde_json::Value = serde_json::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
    assert!(served == generated, "the routes changed; run the tests once with UPDATE_OPENAPI=1");
}
