//! Encrypted connections to PostgreSQL.

use std::process::Command;

use crate::{ITEMS, Trial, private_trial};

/// Writes NAME.crt and NAME.key, signed by `authority` or by itself.
pub fn certify(trial: &Trial, name: &str, authority: Option<&str>) {
    let mut line =
        format!("req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -keyout {name}.key -out {name}.crt");
    line.extend(authority.map(|authority| {
        format!(" -CA {authority}.crt -CAkey {authority}.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:{name}")
    }));
    let output = Command::new("openssl").args(line.split(' ')).current_dir(trial.folder()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[track_caller]
fn attempt(trial: &Trial, url: &str, refusal: Option<&str>) {
    trial.configure_source(&format!("url = '{url}'"), "");
    trial.source.sql("UPDATE items SET note = random()");
    match refusal {
        Some(cause) => trial.run(&["run", "--once"]).expect(1, &[cause, "fix: "]),
        None => trial.sync(),
    };
}

#[test]
fn every_sslmode_and_client_certificates() {
    let trial = private_trial(
        "",
        &format!("{ITEMS} CREATE ROLE app SUPERUSER LOGIN PASSWORD 'pw'; CREATE ROLE holder SUPERUSER LOGIN;"),
    );
    let (server, by_address) = (&trial.source.server, trial.source.url_as("app", "pw"));
    let by_name = by_address.replace("127.0.0.1", "localhost");
    attempt(&trial, &format!("{by_address}?sslmode=require"), Some("does not offer TLS"));
    attempt(&trial, &format!("{by_address}?channel_binding=require"), Some("channel_binding"));

    for (name, authority) in [("root", None), ("stranger", None), ("localhost", Some("root")), ("holder", Some("root"))]
    {
        certify(&trial, name, authority);
    }
    for (ours, theirs) in [("localhost.crt", "server.crt"), ("localhost.key", "server.key"), ("root.crt", "root.crt")] {
        server.write_file(theirs, &std::fs::read(trial.folder().join(ours)).unwrap()).unwrap();
    }
    let rules = "host all postgres all scram-sha-256\nhostssl all app all scram-sha-256\nhostssl all holder all cert\n";
    server.write_file("pg_hba.conf", rules.as_bytes()).unwrap();
    server.write_file("postgresql.auto.conf", b"ssl = on\nssl_ca_file = 'root.crt'\n").unwrap();
    server.control(&["restart"]).unwrap();

    let holder = by_name.replace("app:pw", "holder");
    for (url, query, refusal) in [
        (&by_address, "sslmode=disable", Some("pg_hba.conf")),
        (&by_address, "sslmode=allow", None),
        (&by_address, "sslmode=prefer", None),
        (&by_address, "sslmode=require&channel_binding=require", None),
        (&by_address, "sslmode=require&sslrootcert=stranger.crt", Some("TLS to")),
        (&by_address, "sslmode=verify-ca&sslrootcert=root.crt", None),
        (&by_address, "sslmode=verify-ca&sslrootcert=stranger.crt", Some("TLS to")),
        (&by_address, "sslmode=verify-full&sslrootcert=root.crt", Some("TLS to")),
        (&by_name, "sslmode=verify-full", Some("TLS to")),
        (&by_name, "sslmode=verify-full&sslrootcert=root.crt", None),
        (&holder, "sslmode=require", Some("certificate")),
        (&holder, "sslmode=require&sslcert=stranger.crt&sslkey=stranger.key", Some("TLS to")),
        (&holder, "sslmode=require&sslcert=holder.crt&sslkey=holder.key", None),
    ] {
        eprintln!("{query}");
        attempt(&trial, &format!("{url}?{query}"), refusal);
    }
}
