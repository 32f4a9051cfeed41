"""`torch.nn.TransformerEncoder` in a bare loop, over windows that are already in memory."""

import torch
from torch import nn
from work import PeerJob


class Encoder(nn.Module):
    def __init__(self, window, channels, architecture):
        super().__init__()
        width = architecture["width"]
        sizes = width, architecture["heads"], architecture["feedforward"]
        block = nn.TransformerEncoderLayer(*sizes, 0.0, "gelu", batch_first=True, norm_first=True)
        self.blocks = nn.TransformerEncoder(
            block, architecture["blocks"], nn.LayerNorm(width), False
        )
        self.embedding, self.head = nn.Linear(channels, width), nn.Linear(width, 1)
        angles = torch.arange(window)[:, None] / 10000 ** (torch.arange(0, width, 2) / width)
        self.positions = torch.stack([angles.sin(), angles.cos()], 2).flatten(1)

    def forward(self, windows):
        return self.head(self.blocks(self.embedding(windows) + self.positions)[:, -1])


def fit_model(job_fields):
    job = PeerJob(job_fields)
    torch.manual_seed(job.seed)
    inputs, targets = map(torch.tensor, job.get_windows(job.window, job.train_stop))
    model = Encoder(*inputs.shape[1:], job.model)
    optimizer = torch.optim.Adam(model.parameters(), job.learning_rate, fused=True)
    for _ in range(job.epochs):
        for rows in torch.randperm(len(inputs)).split(job.batch_size):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(inputs[rows]), targets[rows]).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            job.record_update_time()
    test_inputs = torch.tensor(job.get_windows(job.test_start, job.test_stop)[0])
    with torch.no_grad():
        return job.compute_metrics(
            torch.cat([*map(model, test_inputs.split(job.batch_size))]).numpy()
        )
