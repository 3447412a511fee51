//! Puts a file in a stage. Snowflake answers PUT only with where and how, and the client does the rest.

use base64::prelude::{BASE64_STANDARD, Engine};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sha::sha256;
use openssl::sign::Signer;
use openssl::symm::{Cipher, encrypt};
use serde_json::{Value, json};
use wakeline_core::{Error, Result};

use super::http::{Request, encoded};
use super::{Answer, Link};

type Headers = Vec<(String, String)>;

/// A file that is to be put in a stage's storage.
struct Blob<'a> {
    link: &'a Link,
    stage: &'a Value,
    bucket: &'a str,
    /// Within the bucket, percent-encoded, from its first slash.
    path: &'a str,
    digest: String,
    envelope: Option<Envelope>,
}

/// What Snowflake needs to decrypt a file.
struct Envelope {
    wrapped_key: String,
    vector: String,
    description: String,
}

fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap_or_default()
}

/// `granted` is the answer to a PUT of a file with this name.
pub fn upload(granted: &Answer, name: &str, mut bytes: Vec<u8>) -> Result<()> {
    let (link, stage) = (&granted.link, &granted.data["stageInfo"]);
    let digest = BASE64_STANDARD.encode(sha256(&bytes));
    let material = &granted.data["encryptionMaterial"];
    let material = material.get(0).unwrap_or(material);
    let envelope = material.is_object().then(|| seal(material, &mut bytes)).transpose()?;

    let (bucket, folder) = text(stage, "location").split_once('/').unwrap_or((text(stage, "location"), ""));
    let segments = folder.split('/').filter(|part| !part.is_empty()).chain([name]);
    let path: String = segments.map(|part| format!("/{}", encoded(part))).collect();
    let blob = Blob { link, stage, bucket, path: &path, digest, envelope };
    let (url, headers) = match text(stage, "locationType") {
        "S3" => s3(blob).map_err(Error::internal)?,
        "AZURE" => azure(blob),
        "GCS" => gcs(blob),
        other => {
            let cause = format!("the stage is in storage of an unknown kind, {other:?}");
            return Err(Error::blocked(cause, "Upgrade Wakeline."));
        }
    };
    let reply = link.http.send(|_| Ok(Request::new("PUT", url.clone()).headers(&headers).body(&bytes[..])))?;
    if reply.is_ok() {
        return Ok(());
    }
    let cause = format!("the stage's storage refused a file with status {}", reply.status);
    Err(Error::passing(cause).with_remedy("If this lasts, check this machine's clock, and any proxy or firewall."))
}

/// Encrypts the file with a key of its own, and that key with the stage's.
fn seal(material: &Value, bytes: &mut Vec<u8>) -> Result<Envelope> {
    let master = BASE64_STANDARD.decode(text(material, "queryStageMasterKey")).unwrap_or_default();
    let (for_file, for_key) = match master.len() {
        16 => (Cipher::aes_128_cbc(), Cipher::aes_128_ecb()),
        24 => (Cipher::aes_192_cbc(), Cipher::aes_192_ecb()),
        32 => (Cipher::aes_256_cbc(), Cipher::aes_256_ecb()),
        _ => return Err(Error::passing("Snowflake gave a malformed key for the stage")),
    };
    let (mut key, mut vector) = (vec![0; master.len()], [0; 16]);
    openssl::rand::rand_bytes(&mut key)
        .and_then(|()| openssl::rand::rand_bytes(&mut vector))
        .map_err(Error::internal)?;
    *bytes = encrypt(for_file, &key, Some(&vector), bytes).map_err(Error::internal)?;
    let master_id = material["smkId"].to_string();
    let description = json!({"queryId": material["queryId"], "smkId": master_id.trim_matches('"'), "keySize": (master.len() * 8).to_string()});
    Ok(Envelope {
        wrapped_key: BASE64_STANDARD.encode(encrypt(for_key, &master, None, &key).map_err(Error::internal)?),
        vector: BASE64_STANDARD.encode(vector),
        description: description.to_string(),
    })
}

impl Envelope {
    /// As Azure's client library writes it, which Snowflake expects on Google's storage too.
    fn headers(self, prefix: &str) -> Headers {
        let data = json!({
            "EncryptionMode": "FullBlob",
            "WrappedContentKey": {"KeyId": "symmKey1", "EncryptedKey": self.wrapped_key, "Algorithm": "AES_CBC_256"},
            "EncryptionAgent": {"Protocol": "1.0", "EncryptionAlgorithm": "AES_CBC_256"},
            "ContentEncryptionIV": self.vector,
            "KeyWrappingMetadata": {"EncryptionLibrary": "Java 5.3.0"},
        });
        vec![(format!("{prefix}encryptiondata"), data.to_string()), (format!("{prefix}matdesc"), self.description)]
    }
}

fn azure(Blob { link, stage, bucket, path, digest, envelope }: Blob) -> (String, Headers) {
    let domain = text(stage, "endPoint").trim_start_matches("blob.");
    let origin = link.origin_of(&format!("{}.blob.{domain}", text(stage, "storageAccount")));
    let signature = text(&stage["creds"], "AZURE_SAS_TOKEN").trim_start_matches('?');
    let mut headers = envelope.map(|envelope| envelope.headers("x-ms-meta-")).unwrap_or_default();
    headers.extend([("x-ms-blob-type".into(), "BlockBlob".into()), ("x-ms-meta-sfcdigest".into(), digest)]);
    (format!("{origin}/{bucket}{path}?{signature}"), headers)
}

fn gcs(Blob { link, stage, bucket, path, digest, envelope }: Blob) -> (String, Headers) {
    let mut headers = envelope.map(|envelope| envelope.headers("x-goog-meta-")).unwrap_or_default();
    headers.push(("x-goog-meta-sfc-digest".into(), digest));
    if !text(stage, "presignedUrl").is_empty() {
        return (text(stage, "presignedUrl").into(), headers);
    }
    headers.push(("Authorization".into(), format!("Bearer {}", text(&stage["creds"], "GCS_ACCESS_TOKEN"))));
    let region = text(stage, "region").to_lowercase();
    let place = match text(stage, "endPoint").trim_start_matches("https://") {
        "" if stage["useVirtualUrl"] == true => format!("{bucket}.storage.googleapis.com"),
        "" if stage["useRegionalUrl"] == true || region == "me-central2" => {
            format!("storage.{region}.rep.googleapis.com/{bucket}")
        }
        "" => format!("storage.googleapis.com/{bucket}"),
        host => format!("{host}/{bucket}"),
    };
    (link.origin_of(&place) + path, headers)
}

fn s3(Blob { link, stage, bucket, path, digest, envelope }: Blob) -> Result<(String, Headers), ErrorStack> {
    const PAYLOAD: &str = "UNSIGNED-PAYLOAD";
    let (region, credentials) = (text(stage, "region"), &stage["creds"]);
    let is_regional = stage["useS3RegionalUrl"] == true || stage["useRegionalUrl"] == true;
    let host = match text(stage, "endPoint") {
        "" if region.starts_with("cn-") => format!("{bucket}.s3.{region}.amazonaws.com.cn"),
        "" if is_regional || region.starts_with("us-gov-") => format!("{bucket}.s3.{region}.amazonaws.com"),
        "" => format!("{bucket}.s3.amazonaws.com"),
        host => format!("{bucket}.{host}"),
    };
    let time = chrono::Utc::now().format("%Y%m%dT%H%M%SZ").to_string();
    let mut signed = vec![
        ("host", host.clone()),
        ("x-amz-content-sha256", PAYLOAD.into()),
        ("x-amz-date", time.clone()),
        ("x-amz-meta-sfc-digest", digest),
        ("x-amz-security-token", text(credentials, "AWS_TOKEN").into()),
    ];
    if let Some(Envelope { wrapped_key, vector, description }) = envelope {
        signed.extend([("x-amz-meta-x-amz-key", wrapped_key), ("x-amz-meta-x-amz-iv", vector)]);
        signed.push(("x-amz-meta-x-amz-matdesc", description));
    }
    signed.sort();

    let names = signed.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
    let lines: String = signed.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let request = hex::encode(sha256(format!("PUT\n{path}\n\n{lines}\n{names}\n{PAYLOAD}").as_bytes()));
    let scope = format!("{}/{region}/s3/aws4_request", &time[..8]);
    let statement = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{request}");
    let secret = format!("AWS4{}", text(credentials, "AWS_SECRET_KEY")).into_bytes();
    let signature = scope.split('/').chain([&*statement]).try_fold(secret, |key, part| {
        Signer::new(MessageDigest::sha256(), &*PKey::hmac(&key)?)?.sign_oneshot_to_vec(part.as_bytes())
    })?;
    let (id, signature) = (text(credentials, "AWS_KEY_ID"), hex::encode(signature));
    let proof = format!("AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}");
    signed.push(("authorization", proof));
    Ok((link.origin_of(&host) + path, signed.into_iter().map(|(name, value)| (name.into(), value)).collect()))
}
