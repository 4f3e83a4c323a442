FROM python:3.13-slim

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 REVBENCH_HOME=/home/revbench/data
WORKDIR /src
COPY requirements.txt .
RUN pip install --requirement requirements.txt
COPY . .
RUN pip install --no-deps . && useradd --create-home revbench

USER revbench
WORKDIR /home/revbench
EXPOSE 8000
CMD ["revbench", "serve", "--host", "0.0.0.0"]
