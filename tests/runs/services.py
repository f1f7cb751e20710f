"""Servers on loopback that take a request and then misbehave, and real clients that each make one write to them."""

import asyncio
import ftplib
import imaplib
import json
import smtplib
import socket
import struct
import threading
import urllib.request
import xmlrpc.client
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

HOST = "127.0.0.1"


def _mysql_packet(number, body):
    return len(body).to_bytes(3, "little") + bytes([number]) + body


_MYSQL_HELLO = b"\n8.0.0\0" + bytes(4) + b"saltsalt\0" + struct.pack("<HBHHB", 0x8209, 45, 2, 0, 21) + bytes(10)
_MYSQL_OK = b"\0\0\0\x02\0\0\0"


def _mongo_opening(connection):
    """Answers a client's hellos, which come as OP_QUERY and then as OP_MSG."""
    import bson

    hello = bson.encode({"ok": 1, "ismaster": True, "minWireVersion": 0, "maxWireVersion": 21})
    while (message := connection.recv(65536)) and b"orders" not in message:
        _, request, _, kind = struct.unpack_from("<iiii", message)
        kind, body = (1, struct.pack("<iqii", 0, 0, 0, 1) + hello) if kind == 2004 else (2013, bytes(5) + hello)
        connection.sendall(struct.pack("<iiii", 16 + len(body), 1, request, kind) + body)


# What a server says before the write: its greeting, and then an answer to each message.
OPENINGS = {
    "smtplib": [b"220 hi\r\n", b"250 hi\r\n", b"250 ok\r\n", b"250 ok\r\n", b"354 go on\r\n"],
    "ftplib": [b"220 hi\r\n"],
    "imaplib": [b"* OK hi\r\n"],
    "pymongo": _mongo_opening,
    "psycopg": [b"", b"R\0\0\0\x08\0\0\0\0" + b"S\0\0\0\x19client_encoding\0UTF8\0" + b"Z\0\0\0\x05I"],
    "pymysql": [
        _mysql_packet(0, _MYSQL_HELLO + b"saltsaltsalt\0"),
        _mysql_packet(2, _MYSQL_OK),
        _mysql_packet(1, _MYSQL_OK),
    ],
}
REJECTIONS = {
    "smtplib": b"554 no thanks\r\n",
    "ftplib": b"550 no thanks\r\n",
    "redis": b"-WRONGTYPE no thanks\r\n",
    "psycopg": b"E\0\0\0\x1fSERROR\0C23505\0Mno, thanks\0\0" + b"Z\0\0\0\x05I",
    "pymysql": _mysql_packet(1, b"\xff\x26\x04#23000no thanks"),
}


def http_answer(status, message="Our own connection timed out, or had a connection refused.", declared=None):
    body = json.dumps({"error": {"message": message}}).encode()
    head = f"HTTP/1.1 {status} Status\r\nContent-Length: {declared or len(body)}\r\nRetry-After: 7\r\n"
    return f"{head}Content-Type: application/json\r\nConnection: close\r\n\r\n".encode() + body


@contextmanager
def serving(ending, opening=()):
    """Gives a port. `ending` is `refuse`, `hang`, `close`, `reset`, or the bytes to answer with."""

    class Handler(BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                if callable(opening):
                    opening(self.request)
                else:
                    for words in opening or [b""]:
                        self.request.sendall(words)
                        self.request.recv(65536)
                if ending == "reset":
                    self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    self.request.close()
                    return
                if ending != "hang":
                    self.request.sendall(b"" if ending == "close" else ending)
                    self.request.shutdown(socket.SHUT_WR)
                # Closing with bytes unread would reset the connection.
                while self.request.recv(65536):
                    pass

    with ThreadingTCPServer((HOST, 0), Handler, bind_and_activate=False) as server:
        server.daemon_threads = True
        server.server_bind()
        if ending == "refuse":
            yield server.server_address[1]
            return
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def _urllib(port, seconds):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(f"http://{HOST}:{port}", b"pay", seconds).read()


def _xmlrpc(port, seconds):
    transport = xmlrpc.client.Transport()
    transport.make_connection(f"{HOST}:{port}").timeout = seconds
    xmlrpc.client.ServerProxy(f"http://{HOST}:{port}", transport).pay()


def _urllib3(port, seconds):
    import urllib3

    retries = urllib3.Retry(0, allowed_methods=None, status_forcelist=[500, 503])
    urllib3.PoolManager(retries=retries, timeout=seconds).request("POST", f"http://{HOST}:{port}")


def _requests(port, seconds):
    import requests

    requests.post(f"http://{HOST}:{port}", timeout=seconds).raise_for_status()


def _httpx(port, seconds):
    import httpx

    httpx.post(f"http://{HOST}:{port}", timeout=seconds, verify=False).raise_for_status()


def _httpx_async(port, seconds):
    import httpx

    async def post():
        async with httpx.AsyncClient(timeout=seconds, verify=False) as client:
            (await client.post(f"http://{HOST}:{port}")).raise_for_status()

    asyncio.run(post())


def _aiohttp(port, seconds):
    import aiohttp

    async def post():
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(seconds), raise_for_status=True) as session:
            await (await session.post(f"http://{HOST}:{port}")).read()

    asyncio.run(post())


def _stripe(port, seconds):
    import stripe

    stripe.enable_telemetry = False
    options = {"max_network_retries": 0, "http_client": stripe.RequestsClient(timeout=seconds)}
    client = stripe.StripeClient("sk_test_dummy", base_addresses={"api": f"http://{HOST}:{port}"}, **options)
    client.v1.refunds.create({"charge": "ch_1"})


def _boto3(port, seconds):
    import boto3
    from botocore.config import Config

    config = Config(read_timeout=seconds, retries={"total_max_attempts": 1}, defaults_mode="legacy")
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    queue = boto3.client("sqs", "us-east-1", endpoint_url=f"http://{HOST}:{port}", config=config, **keys)
    queue.send_message(QueueUrl=f"http://{HOST}:{port}/1/payments", MessageBody="pay")


def _openai(port, seconds):
    import openai

    client = openai.OpenAI(api_key="dummy", base_url=f"http://{HOST}:{port}", timeout=seconds, max_retries=0)
    client.files.delete("file-1")


def _smtplib(port, seconds):
    smtplib.SMTP(HOST, port, "localhost", seconds).sendmail("a@example.com", "b@example.com", "Paid.")


def _ftplib(port, seconds):
    files = ftplib.FTP(timeout=seconds)
    files.connect(HOST, port)
    files.delete("orders.csv")


def _imaplib(port, seconds):
    imaplib.IMAP4(HOST, port, seconds)


def _redis(port, seconds):
    import redis

    connection = redis.Connection(HOST, port, socket_timeout=seconds, protocol=2, driver_info=None)
    connection.send_command("INCR", "paid")
    connection.read_response()


def _psycopg(port, seconds):
    import psycopg

    options = {"user": "dummy", "sslmode": "disable", "gssencmode": "disable", "autocommit": True}
    with psycopg.connect(host=HOST, port=port, **options) as connection:
        connection.execute("DELETE FROM orders")


def _pymysql(port, seconds):
    import pymysql

    options = {"user": "dummy", "read_timeout": seconds, "autocommit": True, "ssl_disabled": True}
    pymysql.connect(host=HOST, port=port, **options).query("DELETE FROM orders")


def _pymongo(port, seconds):
    import pymongo

    limits = {"serverSelectionTimeoutMS": 1500, "socketTimeoutMS": int(seconds * 1000)}
    with pymongo.MongoClient(HOST, port, directConnection=True, **limits) as client:
        client.shop.orders.delete_many({})


def grpc_call(port, seconds):
    import grpc

    with grpc.insecure_channel(f"ipv4:{HOST}:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        channel.unary_unary("/shop/Pay")(b"", timeout=seconds)


@contextmanager
def serving_grpc(pay):
    """Gives a port. `pay` gets the server and the call's context."""
    import grpc

    server = grpc.server(ThreadPoolExecutor(1))
    method = grpc.unary_unary_rpc_method_handler(lambda request, context: pay(server, context))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("shop", {"Pay": method})])
    port = server.add_insecure_port(f"{HOST}:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(0)


def _by_name(*clients):
    return {client.__name__.lstrip("_"): client for client in clients}


HTTP_CLIENTS = _by_name(_urllib, _xmlrpc, _requests, _httpx, _httpx_async, _aiohttp, _stripe, _boto3, _openai)
CLIENTS = HTTP_CLIENTS | _by_name(_urllib3, _smtplib, _ftplib, _imaplib, _redis, _psycopg, _pymysql, _pymongo)
