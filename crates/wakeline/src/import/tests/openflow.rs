use serde_json::{Value, json};

use super::*;

fn context(name: &str, parents: &[&str], parameters: Value) -> Value {
    let parameter = |(name, value): (&String, &Value)| {
        let is_sensitive = name.ends_with("Password") || name.ends_with("Private Key");
        json!({"name": name, "description": "", "sensitive": is_sensitive, "provided": false, "value": value})
    };
    let parameters = Vec::from_iter(parameters.as_object().unwrap().iter().map(parameter));
    json!({"name": name, "parameters": parameters, "inheritedParameterContexts": parents})
}

/// The same as NiFi's API gives it.
fn entity(context: &Value) -> Value {
    let id = |name: &Value| format!("id of {}", name.as_str().unwrap());
    let list = |key: &str| context[key].as_array().unwrap().iter();
    let parameters = Vec::from_iter(list("parameters").map(|it| json!({"canWrite": true, "parameter": it})));
    let parents = list("inheritedParameterContexts").map(|it| json!({"id": id(it), "component": {"name": it}}));
    json!({"id": id(&context["name"]), "revision": {"version": 3}, "component": {
        "name": context["name"], "parameters": parameters, "inheritedParameterContexts": Vec::from_iter(parents),
    }})
}

fn snowflake() -> Value {
    json!({
        "Destination Database": "RAW", "Snowflake Account Identifier": "acme-prod", "Snowflake Username": "LOADER",
        "Snowflake Authentication Strategy": "KEY_PAIR", "Snowflake Private Key": "hunter2", "Snowflake Role": "INGEST",
        "Snowflake Warehouse": "WH", "Snowflake Private Key Password": null,
    })
}

/// A connector's three contexts.
fn contexts(kind: &str, url: &str, ingestion: Value) -> Vec<Value> {
    let [source, destination] = ["Source", "Destination"].map(|role| format!("{kind} {role} Parameters"));
    let login = json!({
        format!("{kind} Connection URL"): url, format!("{kind} Username"): "open flow",
        format!("{kind} Password"): "hunter2",
    });
    vec![
        context(&format!("{kind} Ingestion Parameters"), &[&source, &destination], ingestion),
        context(&source, &[], login),
        context(&destination, &[], snowflake()),
    ]
}

fn flow(contexts: Vec<Value>) -> Value {
    let group = json!({"name": "connector", "parameterContextName": contexts[0]["name"]});
    let by_name: Value = contexts.into_iter().map(|it| (it["name"].as_str().unwrap().to_owned(), it)).collect();
    json!({"flowContents": group, "parameterContexts": by_name, "flowEncodingVersion": "1.0"})
}

fn postgres(ingestion: Value) -> [(&'static str, Value); 1] {
    let ingestion = with(json!({"Included Table Names": "public.orders"}), ingestion);
    [("flow.json", flow(contexts("PostgreSQL", "jdbc:postgresql://db:5432/shop", ingestion)))]
}

fn sql_server(url: &str, ingestion: Value) -> [(&'static str, Value); 1] {
    [("flow.json", flow(contexts("SQLServer", url, ingestion)))]
}

fn connector_with_many_keys() -> [(&'static str, Value); 1] {
    postgres(json!({
        "PostgreSQL Connection URL": "jdbc:postgresql://db:5432/shop?ssl=true&sslfactory=x.Y&password=hunter2&a=hunter2",
        "PostgreSQL JDBC Driver": "/assets/postgresql.jar", "Publication Name": "of_pub", "Replication Slot Name": "of_slot",
        "Included Table Names": "public.orders,\r\n  sales.Leads, ", "Included Table Regex": r"public\.auto_.*",
        "Column Filter JSON": r#"[{"schema": "public", "table": "orders", "excluded": ["card"]}]"#,
        "Merge Task Schedule CRON": "* 0 * * * ?", "Concurrent Snapshot Queries": "3", "Ingestion Type": "full",
        "Object Identifier Resolution": "CASE_INSENSITIVE", "Oversized Value Strategy": "Set Null",
        "Destination Schema Pattern": "raw_${source.database.name}_${source.schema.name}",
        "Destination Database": "Raw \"EU\"", "Snowflake Private Key Password": "hunter2", "Some Later Key": "hunter2",
    }))
}

#[test]
fn a_postgres_connector_is_carried_over_key_by_key() {
    let outcome = import(Tool::Openflow, &connector_with_many_keys());
    outcome.assert_section(
        "sources.postgresql",
        "url = 'postgres://open%20flow@db:5432/shop?sslmode=verify-full'
         password = '${POSTGRESQL_PASSWORD}'\npublication = 'of_pub'",
    );
    outcome.assert_section(
        "destinations.postgresql",
        r#"type = 'snowflake'
           account = 'acme-prod'
           user = 'LOADER'
           database = '"Raw ""EU"""'
           warehouse = 'WH'
           role = 'INGEST'
           private_key = '${POSTGRESQL_SNOWFLAKE_KEY}'
           private_key_passphrase = '${POSTGRESQL_SNOWFLAKE_PASSPHRASE}'
           case = 'upper'
           on_oversized = 'null'"#,
    );
    outcome.assert_section(
        "pipelines.postgresql",
        r"source = 'postgresql'
          destination = 'postgresql'
          conventions = 'openflow'
          namespace = 'raw_{database}_{schema}'
          schedule = '* 0 * * * ?'
          copy_workers = 3
          tables = ['public.orders', 'sales.Leads']
          table_regex = 'public\.auto_.*'
          column_filter = 'w.postgresql.columns.json'",
    );
    assert_eq!(outcome.landing("public", "orders", &["id", "card"]), ["id"]);
    let left =
        ["PostgreSQL JDBC Driver", "Replication Slot Name", "Some Later Key", "flowContents", "option 4", "sslfactory"];
    assert_eq!(outcome.left(), left);
}

#[test]
fn a_context_beats_its_parents_and_the_first_parent_the_others() {
    let mut all = contexts("PostgreSQL", "jdbc:postgresql://db/shop", json!({"Included Table Names": "public.a"}));
    all[0] = context(
        "Base",
        &["PostgreSQL Source Parameters", "PostgreSQL Destination Parameters"],
        json!({"Included Table Names": "public.unused", "Snowflake Role": "BASE"}),
    );
    all.extend([
        context("Vault", &[], json!({"Snowflake Role": "VAULT", "eu warehouse": "EU"})),
        context(
            "EU",
            &["Vault", "Base"],
            json!({"Included Table Names": "eu.a", "Snowflake Warehouse": "#{eu warehouse}"}),
        ),
        context("US", &["Base", "Vault", "US"], json!({"Included Table Names": "us.a", "Snowflake Warehouse": null})),
        context("Kafka", &[], json!({"Topic": "t"})),
    ]);
    let listed = [("all.json", json!({"parameterContexts": Vec::from_iter(all.iter().map(entity))}))];
    let names = Vec::from_iter((0..all.len()).map(|index| format!("contexts/{index}.json")));
    let apart = Vec::from_iter(names.iter().map(String::as_str).zip(all.iter().map(entity)));
    for files in [&listed[..], &apart, &[&listed[..], &apart].concat()] {
        let outcome = import(Tool::Openflow, files);
        assert_eq!(outcome.imported.pipelines, ["eu", "us"]);
        let keys = ["eu.role", "eu.warehouse", "us.role"].map(|key| outcome.text(&format!("destinations.{key}")));
        assert_eq!(keys, ["VAULT", "EU", "BASE"]);
        assert!(outcome.settings["destinations"]["us"].get("warehouse").is_none());
        assert!(outcome.left().contains(&"Kafka"));
    }
    // The contexts that one file inherits from may lie beside it.
    assert_eq!(try_import(Tool::Openflow, &apart, &["contexts/4.json"]).unwrap().imported.pipelines, ["eu"]);
    assert!(refusal_of(Tool::Openflow, &apart[4..5]).contains("it inherits from Vault, which the export lacks"));
}

#[test]
fn two_runtimes_with_the_same_names_stay_apart_and_a_clash_is_listed() {
    let runtime = |host: &str, schema: &str| {
        let ingestion = json!({"Included Table Names": "public.a", "Destination Schema Pattern": schema});
        flow(contexts("PostgreSQL", &format!("jdbc:postgresql://{host}/shop"), ingestion))
    };
    let mysql = flow(contexts("MySQL", "jdbc:mariadb://m/shop", json!({"Included Table Names": "shop.a"})));
    let files = [
        ("a.json", runtime("a", "A")),
        ("b.json", runtime("b", "B")),
        ("c.json", runtime("c", "B")),
        ("d.json", mysql),
    ];
    let outcome = import(Tool::Openflow, &files);
    assert_eq!(outcome.imported.pipelines, ["postgresql", "postgresql_2"]);
    assert_eq!(outcome.text("sources.postgresql_2.url"), "postgres://open%20flow@b/shop");
    assert_eq!(outcome.text("sources.postgresql_2.password"), "${POSTGRESQL_2_PASSWORD}");
    assert_eq!(outcome.variables().len(), 4);
    outcome.assert_says("c.json > PostgreSQL Ingestion Parameters: left out, since pipelines postgresql_2 and");
    outcome.assert_says("d.json > MySQL Ingestion Parameters: left out, since it has no Connection URL for");
}

fn several_databases() -> [(&'static str, Value); 1] {
    let url = "jdbc:sqlserver://db\\one:1433;encrypt=false;integratedSecurity=true;password={hunter2;}}x}";
    sql_server(
        url,
        json!({
            "Included Table Names": "shop.dbo.orders, hr.dbo.people, hr.dbo.gone, \"a.b\".dbo.t",
            "Included Table Regex": r"^shop\.dbo\.(x|y)_\d|(?:hr|crm)\.audit\..*|t[0-9]\.dbo\..*",
            "Re-snapshot Table Exclusions": "hr.dbo.gone,crm.audit.big", "Starting CDC Position": "Latest",
            "Table Key Configuration JSON": r#"[{"database": "a.b", "schema": "dbo", "table": "t", "logicalKey": ["k"]}]"#,
            "Snowflake Object Identifier Resolution": "CASE_SENSITIVE", "SQLServer Query Interval": "10 sec",
        }),
    )
}

#[test]
fn each_sql_server_database_gets_a_pipeline() {
    let outcome = import(Tool::Openflow, &several_databases());
    outcome.assert_section(
        "sources.sqlserver",
        r"url = 'sqlserver://open%20flow@db\one:1433/a.b?encrypt=false'
          password = '${SQLSERVER_PASSWORD}'
          capture = 'cdc'",
    );
    let wanted = ["shop.dbo.orders", "shop.dbo.y_1", "hr.dbo.people", "hr.audit.a", "crm.audit.a"];
    let others = ["shop.dbo.people", "shop.audit.a", "hr.dbo.x_1", "hr.dbo.gone", "crm.audit.big", "crm.dbo.people"];
    assert_eq!(outcome.selects(&[&wanted[..], &others].concat()), wanted);
    assert_eq!((&*outcome.plans[0].database, outcome.choose("dbo", "t", &["v", "k"]).schema.key), ("a.b", vec![1]));
    assert_eq!(outcome.text("destinations.sqlserver.case"), "preserve");
    assert_eq!(
        outcome.left(),
        ["Included Table Regex", "SQLServer Query Interval", "flowContents", "integratedSecurity"]
    );
}

#[test]
fn a_regex_for_any_database_applies_to_the_urls() {
    for (regex, wanted) in [
        (r".*\.dbo\.a.*", &["shop.dbo.a"][..]),
        (r".*\.a", &["shop.dbo.a", "shop.x.a"]),
        (".*", &["shop.dbo.a", "shop.x.a", "shop.dbo.b"]),
        (r"dbo\.b", &["shop.dbo.b"]),
    ] {
        let files = sql_server("jdbc:sqlserver://db;databaseName=shop", json!({"Included Table Regex": regex}));
        assert_eq!(
            import(Tool::Openflow, &files).selects(&["shop.dbo.a", "shop.x.a", "shop.dbo.b"]),
            wanted,
            "{regex}"
        );
    }
}

#[test]
fn an_oracle_url_loses_its_password_in_each_form() {
    for (url, expected) in [
        ("jdbc:oracle:thin:@//db:1521/SALES", "db:1521/SALES"),
        ("jdbc:oracle:thin:scott:hunter2@db:1521/SALES", "db:1521/SALES"),
        ("jdbc:oracle:thin@db:1521/SALES", "db:1521/SALES"),
        ("jdbc:oracle:thin:scott/\"a@?hunter2\"@db:1521:SALES", "db:1521:SALES"),
        ("jdbc:oracle:thin:scott/a?hunter2@tcps://db:2484/SALES?wallet_password=hunter2", "tcps://db:2484/SALES"),
    ] {
        let ingestion = json!({"Included Table Names": "SALES.APP.ORDERS", "XStream Out Server Name": "XOUT"});
        let outcome = import(Tool::Openflow, &[("flow.json", flow(contexts("Oracle", url, ingestion)))]);
        assert_eq!(outcome.text("sources.oracle.url"), format!("oracle://open%20flow@{expected}"));
        assert_eq!(outcome.selects(&["SALES.APP.ORDERS"]).len(), 1);
        outcome.assert_says("XStream Out Server Name: Wakeline reads the log with LogMiner");
    }
}

#[test]
fn a_password_that_has_run_into_another_part_of_the_url_goes_nowhere() {
    let files = |kind, url| [("flow.json", flow(contexts(kind, url, json!({"Included Table Names": "app.t"}))))];
    for (kind, url) in [
        ("PostgreSQL", "jdbc:postgresql://db/shop;user=u;password=hunter2"),
        ("PostgreSQL", "jdbc:postgresql://db/shop?user=u;password=hunter2"),
        ("SQLServer", "jdbc:sqlserver://db;databaseName=shop PWD =hunter2"),
    ] {
        assert!(refusal_of(Tool::Openflow, &files(kind, url)).contains("has a secret inside"), "{url}");
    }
    let url = "jdbc:postgresql://db/shop?ApplicationName=a;password=hunter2";
    let outcome = import(Tool::Openflow, &files("PostgreSQL", url));
    assert_eq!(outcome.text("sources.postgresql.url"), "postgres://open%20flow@db/shop");
    outcome.assert_says("ApplicationName: it is a secret");
}

#[test]
fn a_wildcard_that_may_end_inside_the_databases_name_is_listed() {
    let ingestion = json!({"Included Table Regex": r".*_eu\.dbo\.a|.*\.dbo\.b|.*"});
    let outcome = import(Tool::Openflow, &sql_server("jdbc:sqlserver://db;databaseName=shop_eu", ingestion));
    outcome.assert_says(r".*_eu\.dbo\.a is matched against schema.table, without the database's name");
    assert_eq!(outcome.imported.report.differences.iter().filter(|it| it.reason.contains("is matched")).count(), 1);
}

#[test]
fn names_stay_text() {
    let names = r#"public."a*", public."${HOME}", "my.schema"."x,""y""", public.it's"#;
    let outcome =
        import(Tool::Openflow, &postgres(json!({"Included Table Names": names, "Publication Name": "$${x}"})));
    let wanted = ["shop.public.a*", "shop.public.${HOME}", "shop.public.it's"];
    assert_eq!(outcome.selects(&[&wanted[..], &["shop.public.ab"]].concat()), wanted);
    assert!(outcome.plans[0].selection.matches(&TableName::new("my.schema", "x,\"y\"")));
    assert_eq!(outcome.text("sources.postgresql.publication"), "$$${x}");
}

#[test]
fn what_would_let_more_data_through_stops_the_connector() {
    for (key, value, cause) in [
        ("Column Filter JSON", r#"[{"table": "orders", "excludedPattern": "(?!id).*"}]"#, "not a regular expression"),
        ("Column Filter JSON", r#"[{"table": "orders""#, "its Column Filter JSON is not JSON"),
        ("Included Table Names", "orders", "orders in its Included Table Names is not schema.table"),
        ("Included Table Names", "public.\"orders", "a quote is left open"),
        ("Included Table Names", "", "it names no table"),
    ] {
        let message = refusal_of(Tool::Openflow, &postgres(json!({key: value})));
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn what_has_no_equivalent_is_listed_and_the_rest_goes_on() {
    let outcome = import(
        Tool::Openflow,
        &postgres(json!({
            "Included Table Regex": r"public\.(?!tmp).*", "Merge Task Schedule CRON": "0 0 9 L-3 * ?",
            "Destination Schema Pattern": "${source.table.name}", "Table Storage Format": "ICEBERG",
            "Oversized Value Strategy": "Prune Row", "Error Handling Strategy": "Log Errors and Continue",
        })),
    );
    assert_eq!(outcome.left().len(), 7, "{:?}", outcome.left());
    let keys =
        "source = 'postgresql'\ndestination = 'postgresql'\nconventions = 'openflow'\ntables = ['public.orders']";
    outcome.assert_section("pipelines.postgresql", keys);
    assert_eq!(outcome.text("destinations.postgresql.case"), "preserve");
}

fn second_generation() -> [(&'static str, Value); 1] {
    let text = |value: Value| json!({"valueType": "STRING_LITERAL", "value": value});
    let config = json!({"connectorDefinitionId": "OPENFLOW_POSTGRES_CDC", "configuration": [
        {"name": "Source", "properties": {
            "Source Database Connection URL": text("jdbc:postgresql://db/shop".into()),
            "Source Database User": text("cdc".into()),
            "Source Database Password": {"valueType": "SECRET_REFERENCE", "fullyQualifiedSecretName": "A.B.C"},
        }},
        {"name": "Others", "properties": {
            "Included Comma Separated Source Table Names": text("\"public\".\"a\"".into()),
            "Snowflake Authentication Strategy": text("SNOWFLAKE_MANAGED".into()),
            "Snowflake Username": text(Value::Null), "Snowflake Destination Database": text("RAW".into()),
            "Destination Schema Strategy": text("SOURCE_SCHEMA".into()),
            "Ingestion Type": text("incremental".into()), "Replication Slot Name": text("theirs".into()),
        }},
    ]});
    [("config.json", config)]
}

#[test]
fn a_second_generation_connector_with_a_managed_token_and_no_copy() {
    let outcome = import(Tool::Openflow, &second_generation());
    let name = "openflow_postgres_cdc";
    let keys = ["snapshot", "slot", "namespace"].map(|key| outcome.text(&format!("pipelines.{name}.{key}")));
    assert_eq!(keys, ["never", "theirs", "{schema}"]);
    let variables = ["PASSWORD", "SNOWFLAKE_ACCOUNT", "SNOWFLAKE_USER", "SNOWFLAKE_KEY"];
    assert_eq!(outcome.variables(), variables.map(|end| format!("OPENFLOW_POSTGRES_CDC_{end}")));
    assert_eq!(outcome.left(), ["Snowflake Authentication Strategy"]);
}

#[test]
fn fuzz() {
    let ingestion = json!({"Included Table Names": "SALES.APP.ORDERS", "Snowflake Role": "#{role}", "role": "R"});
    let oracle = contexts("Oracle", "jdbc:oracle:thin:scott/p@db:1521/SALES?wallet_password=w", ingestion);
    let from_the_api = Vec::from_iter(oracle.iter().map(|context| ("context.json", entity(context))));
    let samples = [&connector_with_many_keys()[..], &several_databases(), &second_generation(), &from_the_api];
    fuzz::exports(Tool::Openflow, &samples);
}
