//! Several pipelines in one process, and settings that change while it runs.

use serde_json::{Value, json};
use wakeline_testkit::{Database, DestinationRig, Running, Server, SourceRig, wait_until};

use crate::{ITEMS, Trial, trial};

const STREAMER: &str = "SELECT active_pid FROM pg_replication_slots WHERE database = current_database() AND active";

fn tenant_section(tenant: &Database) -> String {
    let pipeline = "source = 'tenant'\ndestination = 'out'\nnamespace = 'tenant'\ncommit_interval = '100ms'";
    format!("[pipelines.tenant]\n{pipeline}\n[sources.tenant]\n{}", tenant.settings())
}

fn wait_for_tenant_rows(trial: &Trial, rows: usize) {
    let found = || trial.destination.read("duckdb", "tenant").get("items").map(|items| items.rows.len());
    wait_until("the tenant's rows arrive", || found() == Some(rows));
}

fn tenant_status(trial: &Trial) -> Value {
    trial.api("GET pipelines/tenant", &[], "").1
}

#[test]
fn tables_come_and_go_without_touching_the_others() {
    let mut trial = trial(&format!("{ITEMS} CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1)"));
    trial.configure("tables = ['items']");
    let running = trial.start();
    trial.wait_for_state("items", "INCREMENTAL_REPLICATION");
    let versions = |trial: &Trial| trial.destination.history("public", "items", "count(*)");
    let before = versions(&trial);

    trial.configure("tables = ['items', 'other']");
    assert!(running.reload().contains("1 changed"));
    trial.wait_until_equal();
    trial.configure("tables = ['items']");
    assert!(running.reload().contains("1 changed"));
    assert_eq!(versions(&trial), before);

    trial.source.sql("INSERT INTO other VALUES (2); DELETE FROM items WHERE id = 1");
    trial.ignored = vec!["other"];
    trial.wait_until_equal();
    assert_eq!(trial.status("other"), Value::Null);
    running.stop();
    assert_eq!(trial.destination.query("other", "SELECT id FROM t"), "1");
}

#[test]
fn pipelines_come_and_go_without_touching_the_others() {
    let trial = trial(ITEMS);
    let tenant = trial.source.server.database();
    tenant.sql(ITEMS);
    let running = trial.start();
    trial.wait_until_equal();
    let streamer = trial.source.sql(STREAMER);

    trial.configure(&format!("{}\n[runtime]\nstate_dir = 'elsewhere'", tenant_section(&tenant)));
    let log = running.reload();
    assert!(log.contains("1 added, 0 changed, 0 removed, 1 unchanged") && log.contains("need a restart"), "{log}");
    wait_for_tenant_rows(&trial, 2);

    trial.configure("");
    let pipelines = json!([
        {"pipeline": "tenant", "change": "removed", "error": null},
        {"pipeline": "test", "change": "unchanged", "error": null},
    ]);
    assert_eq!(trial.api("POST reload", &[], ""), (200, json!({"pipelines": pipelines, "needs_restart": false})));
    assert_eq!(trial.api("GET pipelines/tenant", &[], "").0, 404);
    trial.configure(&tenant_section(&tenant));
    trial.run(&["teardown", "--pipeline", "tenant"]).expect(0, &["replication slot"]);
    assert_eq!(trial.source.sql(STREAMER), streamer);
    running.stop().expect(0, &["its slot stays"]);
}

#[test]
fn a_reload_keeps_to_the_pipeline_that_was_named() {
    let trial = trial(ITEMS);
    let running = Running::start(&mut trial.command(&["run", "--pipeline", "test"]));
    trial.wait_for_state("items", "INCREMENTAL_REPLICATION");
    trial.configure(&tenant_section(&trial.source));
    assert!(running.reload().contains("0 added, 0 changed, 0 removed, 1 unchanged"));
    running.stop();
}

#[test]
fn bad_settings_leave_the_old_ones_running() {
    let trial = trial(ITEMS);
    let running = trial.start();
    trial.wait_until_equal();
    trial.configure("tabels = []");
    assert!(running.reload().contains("wakeline.toml:10: unknown key `tabels`"));
    let (code, answer) = trial.api("POST reload", &[], "");
    assert_eq!((code, &answer["error"]["cause"]), (409, &json!("wakeline.toml:10: unknown key `tabels`")));

    trial.configure_source(&format!("url = '{}'", trial.source.url_as("postgres", "hunter2")), "");
    for _ in 0..2 {
        let log = running.reload();
        assert!(log.contains("goes back to the old ones") && log.contains("password authentication failed"), "{log}");
        trial.source.sql("INSERT INTO items SELECT max(id) + 1 FROM items");
        trial.wait_until_equal();
    }
    running.stop().without("hunter2");
}

#[test]
fn a_tenant_that_is_down_at_the_start_is_tried_again() {
    let trial = trial(ITEMS);
    let tenant = Server::private("").database();
    tenant.sql(ITEMS);
    tenant.server.control(&["stop"]).unwrap();
    trial.configure(&tenant_section(&tenant));
    let running = trial.start();
    running.wait_for_log("will start again");
    trial.wait_until_equal();
    trial.run(&["status"]).expect(1, &["cannot reach PostgreSQL", "public.items"]);
    let verified = trial.run(&["verify", "--json"]).expect(1, &["cannot reach PostgreSQL"]).json();
    assert_eq!((&verified["tables"][0]["table"], &verified["tables"][1]["rows"]), (&json!("*"), &json!(2)));

    tenant.server.control(&["start"]).unwrap();
    wait_for_tenant_rows(&trial, 2);
    assert_eq!(tenant_status(&trial)["error"], Value::Null);
    running.stop();
}

#[test]
fn a_pipeline_that_needs_a_person_waits_for_an_order() {
    let trial = trial(ITEMS);
    let (first, second) = (trial.source.server.database(), trial.source.server.database());
    first.sql(ITEMS);
    second.sql(&format!("{ITEMS} INSERT INTO items VALUES (3, 'c')"));
    trial.configure(&tenant_section(&first));
    trial.sync();

    trial.configure(&tenant_section(&second));
    let start_without_tenant = || {
        let running = trial.start();
        wait_until("the tenant is down", || tenant_status(&trial)["error"].is_string());
        running
    };
    start_without_tenant().terminate().expect(1, &["pipeline tenant: the destination was filled from another"]);
    let running = start_without_tenant();
    trial.source.sql("DELETE FROM items WHERE id = 1");
    trial.wait_until_equal();
    trial.run(&["status", "--pipeline", "tenant"]).expect(1, &["another database", "public.items"]);
    trial.run(&["verify", "--pipeline", "tenant"]).expect(1, &["NOT COMPARED", "another database"]);
    trial.run(&["resync", "--all", "--pipeline", "tenant"]).expect(0, &[]);
    wait_for_tenant_rows(&trial, 3);
    running.stop();
}

#[test]
fn a_line_of_json_names_its_pipeline() {
    let (trial, tenant) = (trial(ITEMS), Server::newest().database());
    tenant.run_script(ITEMS);
    trial.configure(&tenant_section(&tenant));
    let log = trial.run(&["run", "--once", "--log-format", "json"]).expect(0, &[]).stderr;
    let copies = log.lines().filter(|line| line.contains("copied 2 rows"));
    let mut names = Vec::from_iter(copies.map(|line| line.parse::<Value>().unwrap()["span"]["pipeline"].to_string()));
    names.sort();
    assert_eq!(names, [r#""tenant""#, r#""test""#]);
}
