use std::process::Command;

use wakeline_testkit::Outcome;
use wakeline_testkit::oracle::{Database, READER_PASSWORD};

use super::{ITEMS, READY, Trial, staged_trial, trial_in};

fn check(trial: &Trial, url: &str) -> Outcome {
    trial.configure_source(&format!("url = '{url}'"), "");
    trial.run(&["check", "-v"]).without(READER_PASSWORD).without("hunter2")
}

#[test]
fn each_kind_of_connection_string_logs_in_and_none_shows_its_password() {
    let trial = staged_trial(ITEMS);
    let address = &trial.source.address;
    let port = address.split([':', '/']).nth(1).unwrap();
    let descriptor = format!("(DESCRIPTION=(ADDRESS=(HOST=127.0.0.1)(PORT={port}))(CONNECT_DATA=(SERVICE_NAME=orcl)))");
    std::fs::write(trial.folder().join("tnsnames.ora"), format!("sales = {descriptor}\n")).unwrap();
    for place in
        [address, &format!("//{address}"), &descriptor, &format!("sales?TNS_ADMIN={}", trial.folder().display())]
    {
        check(&trial, &format!("jdbc:oracle:thin:reader/{READER_PASSWORD}@{place}")).expect(0, &[READY]);
    }
    let url = trial.source.url();
    check(&trial, &url.replace(READER_PASSWORD, "hunter2")).expect(1, &["ORA-01017", "Correct the user"]);
    check(&trial, &url.replace("/ORCL", "/other")).expect(1, &["ORA-12514"]);
}

#[test]
fn a_three_part_name_leads_from_the_root_to_its_container() {
    let trial = trial_in(Database::stand_in(&["--multitenant"]), ITEMS);
    let root = trial.source.url().replace("FREEPDB1", "FREE");
    check(&trial, &root).expect(1, &["root container"]);
    trial.configure_source(&format!("url = '{root}'"), "tables = ['FREEPDB1.APP.ITEMS']\nnamespace = '{schema}'");
    trial.sync();
    trial.source.sql("UPDATE items SET note = 'changed'");
    trial.sync().without(crate::RECOPIED);
}

/// Makes a folder with `ewallet.pem`, which trusts the certificate in its `server.pem`.
fn wallet() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let line = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=127.0.0.1 -keyout key.pem \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -out ewallet.pem";
    let output = Command::new("openssl").args(line.split(' ')).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let both = ["ewallet.pem", "key.pem"].map(|name| std::fs::read(folder.path().join(name)).unwrap());
    std::fs::write(folder.path().join("server.pem"), both.concat()).unwrap();
    folder
}

#[test]
fn tls_trusts_the_wallet_and_nothing_else() {
    let (right, wrong) = (wallet(), wallet());
    let trial =
        trial_in(Database::stand_in(&["--certificate", right.path().join("server.pem").to_str().unwrap()]), ITEMS);
    let url =
        format!("oracle://reader:{READER_PASSWORD}@127.0.0.1:{}/orcl?protocol=tcps", trial.source.tls_port.unwrap());
    check(&trial, &url).expect(1, &["certificate"]);
    check(&trial, &format!("{url}&wallet_location={}", wrong.path().display())).expect(1, &["certificate"]);
    check(&trial, &format!("{url}&wallet_location={}", right.path().display())).expect(0, &[READY]);
    trial.sync();
}

#[test]
fn native_encryption_is_a_clear_refusal() {
    let trial = staged_trial(ITEMS);
    trial.source.control("configure('ENCRYPTION', 'REQUIRED')");
    check(&trial, &trial.source.url()).expect(1, &["native network encryption", "protocol=tcps"]);
}
