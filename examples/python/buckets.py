import mmh3

BUCKET_COUNT = 4


def get_bucket(number: int) -> int:
    return mmh3.hash(str(number), signed=False) % BUCKET_COUNT
