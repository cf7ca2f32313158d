//! Uploads a project to the target `vps`, looks for what is left to do, and builds it.

use longreach::{Client, Command, CopyOptions, Place, Query, SearchItem, SearchOptions};

#[tokio::main(flavor = "current_thread")]
async fn main() -> longreach::Result<()> {
    let client = Client::new();
    let app: Place = "vps:app".parse()?;

    let report = client.copy(&[Place::local("app")], &app, &CopyOptions::default()).await?;
    println!("copied {} files", report.counts.files);

    let query = Query::Literal("TODO".into());
    let mut search = client.search(&query, std::slice::from_ref(&app), &SearchOptions::default());
    while let Some(item) = search.next().await? {
        match item {
            SearchItem::File(file) => println!("{file}"),
            SearchItem::Line(line) => println!("{}: {}", line.number, line.text.escape_ascii()),
            _ => {}
        }
    }

    let output = client.output(&app, &Command::new("make")).await?;
    print!("{}", String::from_utf8_lossy(&output.stdout));
    Ok(())
}
