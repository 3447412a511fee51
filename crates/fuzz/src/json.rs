//! The ways in which a JSON sample is changed. It stays JSON, so that the damage reaches what reads the values.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::damage;

/// A value at any depth.
pub(crate) struct Part<'a> {
    pointer: String,
    /// Its key, or that of its list with `[]`.
    role: String,
    value: &'a Value,
}

pub(crate) fn parts(whole: &Value) -> Vec<Part<'_>> {
    let (mut found, mut pending) =
        (Vec::new(), vec![Part { pointer: String::new(), role: String::new(), value: whole }]);
    while let Some(part) = pending.pop() {
        for (key, value) in part.value.as_object().into_iter().flatten() {
            let pointer = format!("{}/{}", part.pointer, key.replace('~', "~0").replace('/', "~1"));
            pending.push(Part { pointer, role: key.clone(), value });
        }
        for (index, value) in part.value.as_array().into_iter().flatten().enumerate() {
            pending.push(Part {
                pointer: format!("{}/{index}", part.pointer),
                role: format!("{}[]", part.role),
                value,
            });
        }
        found.push(part);
    }
    found
}

/// `spares` are the parts of all samples.
pub(crate) fn damaged(samples: &[Value], spares: &[Part], random: &mut Rng) -> Value {
    let mut whole = samples[random.usize(..samples.len())].clone();
    loop {
        let Part { pointer, role, .. } = random.choice(parts(&whole)).expect("the whole is a part");
        let namesakes = Vec::from_iter(spares.iter().filter(|spare| spare.role == role));
        let namesake = random.choice(namesakes).map_or(&Value::Null, |spare| spare.value);
        change(whole.pointer_mut(&pointer).expect("it was found there"), namesake, random);
        if random.u8(..3) == 0 {
            return whole;
        }
    }
}

fn changed_text(text: &str, other: &str, random: &mut Rng) -> String {
    let mut bytes = text.into();
    damage::change(&mut bytes, other.as_bytes(), random);
    String::from_utf8_lossy(&bytes).into()
}

/// `namesake` has the same role in some sample.
fn change(value: &mut Value, namesake: &Value, random: &mut Rng) {
    match (random.u8(..9), value) {
        (0, value) => {
            let others = [json!(null), json!(true), json!(7), json!(""), json!("${x}\n\""), json!([]), json!({})];
            *value = random.choice(others).unwrap_or_default();
        }
        (1, value) => *value = if random.bool() { json!([value.take()]) } else { json!({"value": value.take()}) },
        (3.., Value::String(text)) => *text = changed_text(text, namesake.as_str().unwrap_or_default(), random),
        (3.., Value::Bool(flag)) => *flag = !*flag,
        (3.., value @ Value::Number(_)) => {
            let number = damage::extreme(random);
            *value = i64::try_from(number).map_or(json!(number as f64), Value::from);
        }
        (way @ 3.., Value::Array(items)) if !items.is_empty() => {
            let index = random.usize(..items.len());
            match way {
                3 | 4 => drop(items.remove(index)),
                5 | 6 => items.push(items[index].clone()),
                7 => random.shuffle(items),
                _ => items.extend(namesake.as_array().into_iter().flatten().cloned()),
            }
        }
        (way @ 3.., Value::Object(entries)) if !entries.is_empty() => {
            let key = random.choice(entries.keys()).cloned().unwrap_or_default();
            match way {
                3..=5 => drop(entries.remove(&key)),
                6 => {
                    let moved = entries.remove(&key).unwrap_or_default();
                    entries.insert(changed_text(&key, &key, random), moved);
                }
                _ => entries.extend(namesake.as_object().cloned().unwrap_or_default()),
            }
        }
        (_, value) => *value = namesake.clone(),
    }
}
