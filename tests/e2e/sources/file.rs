use std::{fs, io::Write, time::Duration};

use serde_json::json;

use super::Site;

#[tokio::test(flavor = "multi_thread")]
async fn rotating_file_is_collected_once_though_the_agent_is_killed_at_random() {
    let mut site = Site::start("[[file]]\npath = 'mast.csv'\ninterval = '5ms'").await;
    site.until_fault("file mast.csv: there is no such file yet").await;
    let (path, mut random) = (site.pipeline.path("mast.csv"), fastrand::Rng::with_seed(1));
    let append =
        |text: &str| fs::File::options().create(true).append(true).open(&path).unwrap().write_all(text.as_bytes());
    append("time,n\n1772366400,0\n12x,1\n").unwrap();
    site.agent.until_ready().await;
    for round in 0..30 {
        let rows: String = (1..=200).map(|n| round * 200 + n).map(|n| format!("{},{n}\n", 1_772_366_400 + n)).collect();
        let (start, rest) = rows.split_at(random.usize(..rows.len()));
        append(start).unwrap();
        tokio::time::sleep(Duration::from_millis(random.u64(..80))).await;
        if random.bool() {
            site.agent.restart();
        }
        append(rest).unwrap();
        let rotated = path.with_extension(format!("csv.{round}"));
        match round % 4 {
            1 => fs::rename(&path, rotated).and_then(|()| append("time,n\n")).unwrap(),
            3 => fs::copy(&path, rotated).and_then(|_| fs::write(&path, "")).unwrap(),
            _ => {}
        }
    }
    let stored = site.pipeline.readings("mast", 6001).await;
    assert!(stored.iter().map(|reading| reading["values"].clone()).eq((0..=6000).map(|n| json!({ "n": n }))));
    let refused = site.pipeline.lines(&["quarantine", "list"], 1).await;
    assert_eq!((refused.len(), &refused[0]["payload"]), (1, &json!("12x,1")));
    assert_eq!(site.collected(), 6002);
}
