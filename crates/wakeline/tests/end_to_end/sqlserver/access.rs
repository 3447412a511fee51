use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;

use wakeline_sqlserver::Capture::{Cdc, ChangeTracking};
use wakeline_testkit::sqlserver::{PASSWORD, READER_PASSWORD, Server};
use wakeline_testkit::{Outcome, Running, SourceRig};

use super::{ITEMS, Trial, connect, staged_trial, trial_in};

fn check(trial: &Trial, url: &str, variables: &[(&str, &str)]) -> Outcome {
    trial.configure_source(&trial.source.settings_with(url), "");
    let outcome = Running::start(trial.command(&["check", "-v"]).envs(variables.iter().copied())).wait();
    outcome.without(PASSWORD).without(READER_PASSWORD).without("hunter2")
}

/// A server with a certificate for `localhost`, and that certificate's path.
fn with_tls(folder: &tempfile::TempDir, arguments: &[&str]) -> (Arc<Server>, String) {
    let [certificate, key] =
        ["server.crt", "server.key"].map(|name| folder.path().join(name).to_string_lossy().into_owned());
    if !folder.path().join("server.key").exists() {
        let line = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost -addext subjectAltName=DNS:localhost";
        let output = Command::new("openssl")
            .args(line.split(' '))
            .args(["-keyout", &key, "-out", &certificate])
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    (Server::stand_in(&[&["--certificate", &certificate, "--key", &key], arguments].concat()), certificate)
}

#[test]
fn each_kind_of_connection_string_logs_in_and_none_shows_its_password() {
    let trial = staged_trial(Cdc, ITEMS);
    let (port, name) = (trial.source.server.port, &trial.source.name);
    for url in [
        format!("jdbc:sqlserver://127.0.0.1:{port};databaseName={name};user=sa;password={{{PASSWORD}}};encrypt=false"),
        format!("Server=tcp:127.0.0.1,{port};Initial Catalog={name};User ID=sa;Password=\"{PASSWORD}\";Encrypt=False;"),
    ] {
        check(&trial, &url, &[]).expect(0, &["1 of 1 tables are ready"]);
    }
    let url = trial.source.url();
    check(&trial, &url.replace(READER_PASSWORD, "hunter2"), &[]).expect(1, &["Login failed", "Check the login"]);
    check(&trial, &url.replace(&format!("/{name}?"), "/absent?"), &[])
        .expect(1, &["absent", "Check the database's name"]);
    check(&trial, &url.replace("?encrypt=false", ""), &[]).expect(1, &["encrypt=false"]);
    check(&trial, &format!("{url}&passwrod=hunter2"), &[]).expect(2, &["does not know"]);
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    check(&trial, &url.replace(&format!(":{port}/"), &format!(":{closed}/")), &[])
        .expect(1, &["cannot connect to 127.0.0.1", "Check the host"]);
}

#[test]
fn certificates_are_checked_in_both_kinds_of_tls() {
    let (folder, trial) = (tempfile::tempdir().unwrap(), staged_trial(Cdc, ""));
    for (arguments, mode) in [(&[][..], "true"), (&["--strict"], "strict")] {
        let (server, certificate) = with_tls(&folder, arguments);
        let url =
            format!("Server=localhost,{};Database=master;User Id=sa;Password={PASSWORD};Encrypt={mode}", server.port);
        let (trusting, by_address) = ([("SSL_CERT_FILE", &*certificate)], url.replace("localhost", "127.0.0.1"));
        check(&trial, &url, &[]).expect(1, &["serverCertificate=PATH"]).without("connected to");
        check(&trial, &by_address, &trusting).without("connected to");
        check(&trial, &url, &trusting).expect(1, &["connected to"]);
        check(&trial, &format!("{by_address};HostNameInCertificate=localhost"), &trusting).expect(1, &["connected to"]);
        check(&trial, &format!("{url};ServerCertificate={certificate}"), &[]).expect(1, &["connected to"]);
        let unchecked = check(&trial, &format!("{url};TrustServerCertificate=true"), &[]);
        assert_eq!(unchecked.stdout.contains("connected to"), mode != "strict", "{unchecked:?}");
    }
}

#[test]
fn a_named_instance_is_found_and_a_redirect_followed() {
    let address = format!("127.77.{}.{}", std::process::id() / 250 % 250, std::process::id() % 250 + 1);
    let server = Server::stand_in(&["--address", &address, "--instance", "SHOP", "--browser-port", "1434"]);
    let trial = trial_in(server.database(Cdc));
    trial.source.run_script(ITEMS);
    check(&trial, &trial.source.url().replace(&format!(":{}/", server.port), "\\SHOP/"), &[]).expect(0, &["\\SHOP"]);

    let trial = staged_trial(Cdc, ITEMS);
    let port = trial.source.server.port.to_string();
    let gateway = Server::stand_in(&["--redirect", &port]);
    check(&trial, &trial.source.url().replace(&format!(":{port}/"), &format!(":{}/", gateway.port)), &[])
        .expect(0, &[]);
    trial.sync();
}

/// Gives the token `app` to requests that hold all these texts. Returns its URL.
fn token_service(required: &'static [&str]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten().map(BufReader::new) {
            let head: Vec<String> =
                client.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length =
                head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let mut request = head.join("\n");
            client.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
            let (status, body) = match required.iter().all(|text| request.contains(text)) {
                true => (200, r#"{"access_token":"app"}"#),
                false => (401, r#"{"error_description":"AADSTS7000215: Invalid client secret"}"#),
            };
            let reply =
                format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len());
            client.get_mut().write_all(reply.as_bytes()).unwrap();
        }
    });
    url
}

#[test]
fn entra_id_logs_in_by_secret_by_managed_identity_and_by_token() {
    let folder = tempfile::tempdir().unwrap();
    let (server, certificate) = with_tls(&folder, &["--sts-url", "https://login.windows.net/tenant-7"]);
    let administrator =
        format!("Server=localhost,{};User Id=sa;Password={PASSWORD};ServerCertificate={certificate}", server.port);
    let mut connection = connect(&administrator, "master");
    connection.query("CREATE LOGIN app FROM EXTERNAL PROVIDER; CREATE USER app FOR LOGIN app").unwrap();
    let (trial, url) = (
        staged_trial(Cdc, ""),
        format!("Server=localhost,{};Database=master;ServerCertificate={certificate}", server.port),
    );

    let authority =
        token_service(&["POST /tenant-7/oauth2/v2.0/token", "client_id=id-1", "client_secret=a%26b", "%2F.default"]);
    let principal = format!("{url};Authentication=Active Directory Service Principal;User Id=id-1");
    let variables = [("AZURE_AUTHORITY_HOST", &*authority)];
    check(&trial, &format!("{principal};Password=a&b"), &variables).expect(1, &["connected to"]);
    check(&trial, &format!("{principal};Password=hunter2"), &variables)
        .expect(1, &["AADSTS7000215", "Check the client id"]);

    let endpoint = token_service(&["api-version=2019-08-01", "resource=https", "client_id=id-2", ": proof"]);
    let variables = [("IDENTITY_ENDPOINT", &*endpoint), ("IDENTITY_HEADER", "proof")];
    check(&trial, &format!("{url};Authentication=ActiveDirectoryManagedIdentity;User Id=id-2"), &variables)
        .expect(1, &["connected to"]);
    check(&trial, &format!("{url};AccessToken=app"), &[]).expect(1, &["connected to"]);
}

#[test]
fn a_readable_secondary_serves_cdc_but_not_change_tracking() {
    let trial = staged_trial(Cdc, ITEMS);
    trial.source.configure("secondary", "on");
    trial.configure_source(
        &trial.source.settings_with(&format!("{}&applicationIntent=ReadOnly", trial.source.url())),
        "",
    );
    let running = trial.start();
    // A secondary shows no scans, so only a later commit proves that capture has caught up.
    wakeline_testkit::wait_until("the copy is whole", || {
        trial.source.sql("UPDATE items SET note = CAST(RAND() AS varchar(20))");
        trial.status("items")["state"] == "INCREMENTAL_REPLICATION"
    });
    trial.wait_until_equal();
    running.stop();
    trial.source.sql("ALTER TABLE items ADD n int");
    // Only then can the column be told from one that the instance was made without.
    wakeline_testkit::wait_until("capture has seen it", || {
        trial.source.sql("SELECT COUNT(*) FROM cdc.ddl_history") != "0"
    });
    trial.run(&["check"]).expect(0, &["column n is left out", "On the primary: EXEC sys.sp_cdc_enable_table"]);

    let trial = staged_trial(ChangeTracking, ITEMS);
    trial.source.configure("secondary", "on");
    trial.run(&["check"]).expect(1, &["cannot be read on a secondary"]);
}
