FROM python:3.13-slim

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 REVBENCH_HOME=/home/revbench/data
WORKDIR /src
COPY requirements.txt .
RUN pip install --requirement requirements.txt
COPY . .
# The package's extras, with commas between them, such as "mem0,dense".
ARG EXTRAS=""
RUN pip install --constraint requirements-dev.txt ".${EXTRAS:+[$EXTRAS]}" && useradd --create-home revbench

USER revbench
WORKDIR /home/revbench
EXPOSE 8000
CMD ["revbench", "serve", "--host", "0.0.0.0"]
