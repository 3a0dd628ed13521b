//! MQTT 3.1.1 packets as their MQTT 5 equals, and back.

use rmqtt_codec::{
    types::QoS,
    v3,
    v5::{self, ConnectAckReason as Reason, Packet, SubscribeAckReason},
};

const REFUSALS: [(v3::ConnectAckReason, Reason); 6] = [
    (v3::ConnectAckReason::ConnectionAccepted, Reason::Success),
    (v3::ConnectAckReason::UnacceptableProtocolVersion, Reason::UnsupportedProtocolVersion),
    (v3::ConnectAckReason::IdentifierRejected, Reason::ClientIdentifierNotValid),
    (v3::ConnectAckReason::ServiceUnavailable, Reason::ServerUnavailable),
    (v3::ConnectAckReason::BadUserNameOrPassword, Reason::BadUserNameOrPassword),
    (v3::ConnectAckReason::NotAuthorized, Reason::NotAuthorized),
];

const GRANTS: [(v3::SubscribeReturnCode, SubscribeAckReason); 3] = [
    (v3::SubscribeReturnCode::Success(QoS::AtMostOnce), SubscribeAckReason::GrantedQos0),
    (v3::SubscribeReturnCode::Success(QoS::AtLeastOnce), SubscribeAckReason::GrantedQos1),
    (v3::SubscribeReturnCode::Success(QoS::ExactlyOnce), SubscribeAckReason::GrantedQos2),
];

pub(crate) fn upgrade(packet: v3::Packet) -> Packet {
    use v3::Packet as Old;
    let ack = |packet_id| v5::PublishAck { packet_id, ..Default::default() };
    let second_ack = |packet_id| v5::PublishAck2 { packet_id, ..Default::default() };
    match packet {
        Old::Connect(connect) => Packet::Connect(Box::new(v5::Connect {
            clean_start: connect.clean_session,
            session_expiry_interval_secs: if connect.clean_session { 0 } else { u32::MAX },
            keep_alive: connect.keep_alive,
            client_id: connect.client_id,
            username: connect.username,
            password: connect.password,
            ..Default::default()
        })),
        Old::ConnectAck(ack) => Packet::ConnectAck(Box::new(v5::ConnectAck {
            session_present: ack.session_present,
            reason_code: REFUSALS.iter().find(|p| p.0 == ack.return_code).map_or(Reason::UnspecifiedError, |p| p.1),
            ..Default::default()
        })),
        Old::Publish(publish) => Packet::Publish(publish),
        Old::PublishAck { packet_id } => Packet::PublishAck(ack(packet_id)),
        Old::PublishReceived { packet_id } => Packet::PublishReceived(ack(packet_id)),
        Old::PublishRelease { packet_id } => Packet::PublishRelease(second_ack(packet_id)),
        Old::PublishComplete { packet_id } => Packet::PublishComplete(second_ack(packet_id)),
        Old::Subscribe { packet_id, topic_filters } => {
            let with_options = |(filter, qos)| (filter, v5::SubscriptionOptions { qos, ..Default::default() });
            let topic_filters = topic_filters.into_iter().map(with_options).collect();
            Packet::Subscribe(v5::Subscribe { packet_id, id: None, user_properties: vec![], topic_filters })
        }
        Old::SubscribeAck { packet_id, status } => {
            let grant =
                |code| GRANTS.iter().find(|p| p.0 == code).map_or(SubscribeAckReason::UnspecifiedError, |p| p.1);
            let status = status.into_iter().map(grant).collect();
            Packet::SubscribeAck(v5::SubscribeAck { packet_id, properties: vec![], reason_string: None, status })
        }
        Old::Unsubscribe { packet_id, topic_filters } => {
            Packet::Unsubscribe(v5::Unsubscribe { packet_id, user_properties: vec![], topic_filters })
        }
        Old::UnsubscribeAck { packet_id } => Packet::UnsubscribeAck(v5::UnsubscribeAck {
            packet_id,
            properties: vec![],
            reason_string: None,
            status: vec![],
        }),
        Old::PingRequest => Packet::PingRequest,
        Old::PingResponse => Packet::PingResponse,
        Old::Disconnect => Packet::Disconnect(Default::default()),
    }
}

/// `None` for what 3.1.1 cannot say: there, a connection is ended for a fault by closing it.
pub(crate) fn downgrade(packet: Packet) -> Option<v3::Packet> {
    use v3::Packet as Old;
    Some(match packet {
        Packet::Connect(connect) => Old::Connect(Box::new(v3::Connect {
            clean_session: connect.clean_start,
            keep_alive: connect.keep_alive,
            client_id: connect.client_id,
            username: connect.username,
            password: connect.password,
            ..Default::default()
        })),
        Packet::ConnectAck(ack) => {
            let known = REFUSALS.iter().find(|pair| pair.1 == ack.reason_code);
            let return_code = known.map_or(v3::ConnectAckReason::ServiceUnavailable, |pair| pair.0);
            Old::ConnectAck(v3::ConnectAck { session_present: ack.session_present, return_code })
        }
        Packet::Publish(publish) => Old::Publish(publish),
        Packet::PublishAck(ack) => Old::PublishAck { packet_id: ack.packet_id },
        Packet::PublishReceived(ack) => Old::PublishReceived { packet_id: ack.packet_id },
        Packet::PublishRelease(ack) => Old::PublishRelease { packet_id: ack.packet_id },
        Packet::PublishComplete(ack) => Old::PublishComplete { packet_id: ack.packet_id },
        Packet::Subscribe(subscribe) => Old::Subscribe {
            packet_id: subscribe.packet_id,
            topic_filters: subscribe.topic_filters.into_iter().map(|(filter, options)| (filter, options.qos)).collect(),
        },
        Packet::SubscribeAck(ack) => {
            let code = |grant| GRANTS.iter().find(|p| p.1 == grant).map_or(v3::SubscribeReturnCode::Failure, |p| p.0);
            Old::SubscribeAck { packet_id: ack.packet_id, status: ack.status.into_iter().map(code).collect() }
        }
        Packet::Unsubscribe(request) => {
            Old::Unsubscribe { packet_id: request.packet_id, topic_filters: request.topic_filters }
        }
        Packet::UnsubscribeAck(ack) => Old::UnsubscribeAck { packet_id: ack.packet_id },
        Packet::PingRequest => Old::PingRequest,
        Packet::PingResponse => Old::PingResponse,
        Packet::Disconnect(why) if why.reason_code == v5::DisconnectReasonCode::NormalDisconnection => Old::Disconnect,
        Packet::Disconnect(_) | Packet::Auth(_) => return None,
    })
}
