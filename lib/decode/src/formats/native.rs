//! Our own JSON: a reading as commands print it, alone or in an array.

use gapless_model::{FIELDS_MAX, Field, Message, Quality, Reason, Refusal};

use crate::{
    clock::Clock,
    json::{Kind, Node},
    output::{Identity, Output},
};

pub(crate) fn decode(root: Node<'_>, topic_device: &str, output: &mut Output<'_>) -> Result<(), Refusal> {
    let mut add = |(position, node)| match read(node, topic_device, output.message) {
        Ok((identity, fields)) => output.reading(identity, fields, position),
        Err(refusal) => output.fault(refusal),
    };
    if root.kind() == Kind::Array { root.children().enumerate().try_for_each(add) } else { add((0, root)) }
}

fn read(node: Node<'_>, topic_device: &str, message: &Message<'_>) -> Result<(Identity, Vec<Field>), Refusal> {
    if node.kind() != Kind::Object {
        return Err(Refusal::malformed(r#"a reading is a JSON object, such as {"values":{"rpm":14.2}}"#));
    }
    let [mut device, mut time, mut values, mut quality, mut message_id] = [None; 5];
    for member in node.children().filter(|member| member.kind() != Kind::Null) {
        let (slot, kinds, expected): (_, &[Kind], _) = match member.key() {
            "device" => (&mut device, &[Kind::Text, Kind::Number], "text"),
            "collected_at" => (&mut time, &[Kind::Text, Kind::Number], "a time"),
            "values" => (&mut values, &[Kind::Object], "an object"),
            "quality" => (&mut quality, &[Kind::Object], "an object"),
            "message_id" => (&mut message_id, &[Kind::Text, Kind::Number], "text or a number"),
            _ => continue,
        };
        if !kinds.contains(&member.kind()) {
            return Err(Refusal::malformed(format!("`{}` must be {expected}", member.key())));
        }
        if slot.replace(member).is_some() {
            return Err(Refusal::malformed(format!("the reading has `{}` twice", member.key())));
        }
    }
    if device.is_none() && topic_device.is_empty() {
        let cause = "the reading names no device: add `device`, or publish to gapless/readings/DEVICE";
        return Err(Refusal::new(Reason::NO_DEVICE, cause));
    }
    let clock = Clock::default();
    let identity = Identity {
        device: device.map_or(topic_device, Node::text).parse()?,
        time: clock.choose(time.map(|time| clock.read(time.text(), message)), 0, message)?,
        message_id: message_id.map(|id| id.text().into()),
    };
    if values.is_none() && quality.is_none() {
        return Err(Refusal::malformed("the reading has no `values`: other shapes need another topic"));
    }
    let mut fields = values.map_or(Ok(Vec::new()), read_values)?;
    if let Some(quality) = quality {
        let qualities = members(quality)?.map(|member| Ok((member.key().into(), member.text().parse::<Quality>()?)));
        Field::apply_quality(&mut fields, qualities.collect::<Result<Vec<_>, Refusal>>()?);
    }
    Ok((identity, fields))
}

fn read_values(values: Node<'_>) -> Result<Vec<Field>, Refusal> {
    let members = members(values)?;
    let mut fields = Vec::with_capacity(members.len());
    for member in members {
        if member.is_container() {
            let cause = format!("the value {:?} is not a number, boolean or text", member.key());
            return Err(Refusal::new(Reason::WRONG_TYPE, cause));
        }
        if let Some(value) = member.value()? {
            fields.push(Field::good(member.key(), value));
        }
    }
    Ok(fields)
}

fn members(object: Node<'_>) -> Result<impl ExactSizeIterator<Item = Node<'_>>, Refusal> {
    match object.children() {
        members if members.len() > FIELDS_MAX => {
            Err(Refusal::too_large("values in one reading", members.len(), FIELDS_MAX))
        }
        members => Ok(members),
    }
}
